#!/bin/bash
# Compiles the kernels if this user has none yet. The instance is not read, since the rules allow no analysis here.
set -eu
source "$(dirname "$0")/common.sh"
expect_arguments "CATEGORY MODEL SPECIFICATION" "$@"
expect_installation

# A failure here would make the harness skip the whole benchmark, and a run can still compile for itself.
[[ -e $compiled ]] || compile_kernels || echo "${0##*/}: the kernels could not be compiled ahead" >&2
