#!/bin/sh
# install.sh PROGRAM PACKAGE...: installs the Debian packages unless PROGRAM, or that file, is there, and starts no service.
set -eu
program=$1
shift

for folder in /usr/sbin /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done
command -v "$program" >/dev/null && exit 0
case $program in /*) [ -e "$program" ] && exit 0 ;; esac

skip() {
    echo "$program is missing and $1, so the tests that need it are skipped. To run them, install: $packages" >&2
    exit 0
}
packages=$*
command -v apt-get >/dev/null || skip "this system has no apt-get"
sudo=
if [ "$(id -u)" != 0 ]; then
    sudo="sudo -n"
    $sudo true 2>/dev/null || skip "installing it needs root or sudo without a password"
fi

# Debian starts a service as it installs it, unless this hook answers 101. An administrator's own hook is left alone.
hook=/usr/sbin/policy-rc.d
if [ ! -e $hook ]; then
    trap '$sudo rm -f $hook' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' | $sudo tee $hook >/dev/null
    $sudo chmod +x $hook
fi

echo "Installing $packages" >&2
$sudo apt-get update -qq || echo "Trying with the package lists that are already here" >&2
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" || skip "apt-get failed"
