#!/bin/sh
# gooddata.sh PYTHON: fetches two clients written for GoodData, and runs none of their install scripts.
set -eu
clients=${XDG_CACHE_HOME:-$HOME/.cache}/loadbay/gooddata-bear-9.9.0-gd-0.1.11
[ -d "$clients" ] && exit 0

mkdir -p "$(dirname "$clients")"
work=$(mktemp -d "$clients.XXXXXX")
trap 'rm -rf "$work"' EXIT
echo "Fetching GoodData's clients" >&2
# gd pins the libraries of its time, and works with the requests that the tests have.
if ! "$1" -m pip install --quiet --no-deps --only-binary :all: --target "$work/python" gd==0.1.11 ||
    ! npm install --prefix "$work" --loglevel error --ignore-scripts --no-package-lock --no-audit --no-fund \
        --no-update-notifier --save-exact @gooddata/api-client-bear@9.9.0 >&2; then
    echo "The clients could not be fetched, so the tests that need them are skipped." >&2
    exit 0
fi
mv "$work" "$clients"
