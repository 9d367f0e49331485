#!/usr/bin/env bash
# The GPU bundle's entry; see --help. PYTHON names a Python 3.12 that has PyTorch.
set -euo pipefail
# Relative paths in the options are from here.
cd "$(dirname "$0")"
python=${PYTHON:-python3}

# PyTorch's packages hold cuDNN and cuBLAS, and one process must have one copy of each.
packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
libraries=$PWD/lib$(printf ':%s' "$packages"/nvidia/*/lib):/usr/local/cuda/lib64
export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} PYTHONPATH=$PWD:$PWD/python
export PATH=$PATH:/usr/local/cuda/bin
exec "$python" -u -m bench.gpu "$@"
