# Each target does its own set-up. They need Python 3.11 or newer, git and make.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --compile --constraint constraints.txt
EXAMPLE := build/shop

.PHONY: example test lint servers bench bytecode

# Loads the shop example into the embedded DuckDB.
example: bytecode
	rm -rf $(EXAMPLE)
	$(BIN)/loadbay init $(EXAMPLE) --example shop
	$(BIN)/loadbay -C $(EXAMPLE) run
	$(BIN)/loadbay -C $(EXAMPLE) sql "select * from marts.revenue order by revenue desc"

test: lint servers bytecode
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/.development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# One line per server: a program or file that shows it is installed, then its Debian packages.
servers: | $(BIN)/pip
	@sh tests/servers/install.sh initdb postgresql
	@sh tests/servers/install.sh mariadbd mariadb-server
	@sh tests/servers/install.sh sshd openssh-server
	@sh tests/servers/install.sh chromium chromium fonts-liberation
	@sh tests/servers/install.sh java default-jre-headless
	@sh tests/servers/install.sh /usr/share/java/jersey1-servlet.jar $(foreach part,core server servlet,libjersey1-$(part)-java)
	@sh tests/servers/hadoop.sh $(BIN)/python
	@sh tests/servers/install.sh npm nodejs npm
	@sh tests/servers/gooddata.sh $(BIN)/python

# For example: make bench ARGS="csv-to-duckdb --repeat 5"
bench: servers bytecode
	$(BIN)/python -m bench $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, Python would compile the source again at every start.
bytecode: $(VENV)/.product
	@$(BIN)/python -m compileall -q src

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

# pip reads dependency groups from version 25.1.
$(VENV)/.development: $(VENV)/.product
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --editable ".[all]" --group dev
	@touch $@
