#!/bin/bash
# Verifies one instance, and writes sat and a counterexample, unsat, timeout, unknown or error to the result file.
set -eu
source "$(dirname "$0")/common.sh"
expect_arguments "CATEGORY MODEL SPECIFICATION RESULT_FILE SECONDS" "$@"
expect_installation

# The instance's process replaces this one, so that the harness's signal at the time limit reaches it.
exec "$python" "$scripts/run_instance.py" "${@:3}"
