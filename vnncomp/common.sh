# What the three scripts share. They source this file.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
project=$(dirname "$scripts")
environment=$project/.venv-vnncomp
python=${PROBVERIFY_PYTHON:-$environment/bin/python}

# The harness may install as one user and run as another, who could not write to a shared cache.
export NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$HOME/.probverify-kernels-$EUID}
compiled=$NUMBA_CACHE_DIR/compiled-for-vnncomp

fail() {
    echo "${0##*/}: $1" >&2
    exit 1
}

# Takes the names of the arguments that follow the version, as one text, and then the script's own arguments.
expect_arguments() {
    local names
    read -r -a names <<< "v1 $1"
    shift
    [[ ${1-} == v1 && $# -eq ${#names[@]} ]] || fail "expected the arguments: ${names[*]}"
}

expect_installation() {
    command -v "$python" > /dev/null || fail "there is no $python; run install_tool.sh v1 first"
}

# The harness counts compiling toward an instance's time limit, so it has to happen before.
compile_kernels() {
    "$python" "$scripts/warm_up.py" && mkdir -p "$NUMBA_CACHE_DIR" && touch "$compiled"
}
