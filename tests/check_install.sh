#!/usr/bin/env bash
# Installs the committed code from a wheel and from a git URL, each in a new environment outside
# the checkout, and runs the quick start there. The arguments go to `oodsweep run`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$checkout" clone

for origin in wheel git; do
    echo "== From a $origin"
    "${PYTHON:-python3}" -m venv "$origin"
    pip=("$origin/bin/python" -m pip --quiet --disable-pip-version-check)
    if [ "$origin" = wheel ]; then
        "${pip[@]}" wheel --no-deps --wheel-dir dist ./clone
        wheel=$(echo dist/*.whl)
        "${pip[@]}" install --constraint clone/constraints.txt "$wheel"
        if wheel/bin/oodsweep plan quickstart 2>refusal; then
            echo "The quick start was planned without its data." >&2 && exit 1
        fi
        grep 'pip install' refusal
        target="$wheel[demo]"
    else
        target="oodsweep[demo] @ git+file://localhost$checkout"
    fi
    "${pip[@]}" install --constraint clone/constraints.txt "$target"
    "$origin/bin/oodsweep" run quickstart --out "run-$origin" "$@" | tail -n 12
    test -s "run-$origin/report.html"
    rm -rf "$origin"
done
cmp run-{wheel,git}/tables/robustness.csv
echo "Both installs work, and give the same scores."
