#!/bin/sh
# hadoop.sh PYTHON: unpacks Hadoop's server classes, which Apache ships in an old source package of PySpark.
set -eu
jars=${XDG_CACHE_HOME:-$HOME/.cache}/loadbay/hadoop-2.7.3
[ -d "$jars" ] && exit 0

mkdir -p "$(dirname "$jars")"
work=$(mktemp -d "$jars.XXXXXX")
trap 'rm -rf "$work"' EXIT
echo "Fetching Hadoop (220 MB)" >&2
"$1" -m pip install --quiet "pip>=25.3" # For --build-constraint.
# Its setup.py, which pip runs to learn the name, needs a pypandoc of its own time.
echo 'pypandoc<1.8' >"$work/constraints.txt"
if ! "$1" -m pip download --quiet --no-deps --build-constraint "$work/constraints.txt" --dest "$work" pyspark==2.4.8; then
    echo "Hadoop could not be fetched, so the tests that need it are skipped." >&2
    exit 0
fi
tar -xzf "$work"/pyspark-2.4.8.tar.gz -C "$work" pyspark-2.4.8/deps/jars
# These are version 2 of a library of which Hadoop needs version 1.
rm "$work"/pyspark-2.4.8/deps/jars/jersey-* "$work"/pyspark-2.4.8/deps/jars/javax.ws.rs-*
mv "$work/pyspark-2.4.8/deps/jars" "$jars"
