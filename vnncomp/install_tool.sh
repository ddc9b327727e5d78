#!/bin/bash
# Installs probverify for VNN-COMP, with its locked dependencies, into .venv-vnncomp in this clone.
set -eu
source "$(dirname "$0")/common.sh"
expect_arguments "" "$@"

is_usable() {
    "$1" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null
}

if [[ -z ${PROBVERIFY_PYTHON-} ]]; then
    # The second place is the system's own, which a Conda installation may hide.
    for base in ${PYTHON:-python3 /usr/bin/python3 python3.14 python3.13 python3.12 python3.11}; do
        is_usable "$base" && break
    done
    is_usable "$base" || fail "Python 3.11 or later is needed, with venv (on Ubuntu: apt install python3-venv)"
    "$base" -m venv "$environment"
    "$python" -m pip install --quiet --constraint "$project/requirements.lock" "$project"
fi
expect_installation
compile_kernels
