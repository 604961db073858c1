#!/bin/sh
# Usage: create-environment.sh FOLDER, from the root of the checkout.
# Installs CosmoSIS and this package there: prebuilt from conda-forge if possible, else from source.
set -eu
folder=$1

if [ ! -x "$folder/bin/python" ]; then
    if command -v micromamba > /dev/null; then
        micromamba create --yes --quiet --prefix "$folder" --file environment.yml
    elif conda=$(command -v mamba || command -v conda); then
        "$conda" env create --quiet --prefix "$folder" --file environment.yml
    elif command -v gfortran > /dev/null && command -v g++ > /dev/null; then
        python3 -m venv "$folder"
    else
        cat >&2 <<'MESSAGE'
CosmoSIS needs one of these. Install either, then run make again.
  1. micromamba, mamba or conda, for the prebuilt package (about a minute):
       https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html
  2. Python 3.11 or later, compilers and LAPACK, to build it. On Debian or Ubuntu:
       sudo apt-get install gfortran g++ make liblapack-dev python3-venv python3-dev
MESSAGE
        exit 1
    fi
fi

# CosmoSIS's build calls `python`, which Debian has only as `python3`.
PATH="$folder/bin:$PATH" python -m pip install --quiet --editable ".[dev]" || {
    echo "Installation failed. Building CosmoSIS needs gfortran, g++ and LAPACK (liblapack-dev)." >&2
    exit 1
}
