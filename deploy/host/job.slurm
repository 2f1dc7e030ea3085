#!/usr/bin/env bash
#SBATCH --job-name=neurocomp-verify
#SBATCH --output=verify-%j.log
#SBATCH --nodes=1
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00

# In the bundle's folder: sbatch --partition=NAME job.slurm [options of verify.py]
# Without Slurm, bash does the same.
#   PYTHON           a Python 3.10
#   LOIHI_EXTENSION  the file in which Intel's extension for Lava came; a chip needs it
set -euo pipefail

if [[ ! -f bundle.json ]]; then
    echo "error: start this job in the folder of a bundle" >&2
    exit 2
fi
trap 'exit 2' ERR  # status 1 is kept for a difference
if [[ ! -f .venv/ready ]]; then
    "${PYTHON:-python3.10}" -m venv .venv
    .venv/bin/pip install --quiet --requirement requirements.txt
    touch .venv/ready
fi
if [[ -n "${LOIHI_EXTENSION:-}" ]]; then
    .venv/bin/pip install --quiet "$LOIHI_EXTENSION"
fi
exec .venv/bin/python verify.py "$@"
