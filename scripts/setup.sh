#!/usr/bin/env bash
# Installs whatever is missing for one job, and says so first.
#
#   scripts/setup.sh build | test | lint        system packages, and Python packages in .venv
#   scripts/setup.sh arm | windows              a cross compiler and an emulator, and that system's libraries in .venv
#   scripts/setup.sh rust                       Debian's Rust, unless cargo is there already
#   scripts/setup.sh install | scale            system packages
#   scripts/setup.sh wheel                      auditwheel, in .venv
#   scripts/setup.sh onnxruntime                ONNX Runtime's headers alone, in .venv
#   scripts/setup.sh fuzz | sanitize            Clang, with its sanitizers
#   scripts/setup.sh bundle                     the headers of the GPU bundle's Python, in .venv
#   scripts/setup.sh models FOLDER              PyTorch and the peers, in an environment at FOLDER
#   scripts/setup.sh ray FOLDER                 Ray, likewise
#   scripts/setup.sh serving FOLDER             wrk, and the clients of Triton and KServe, likewise
#   scripts/setup.sh avx512 FOLDER              system packages, and an emulator unpacked into FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."

LIBRARY_PACKAGES=(
  libhwy-dev libprotozero-dev libfmt-dev nlohmann-json3-dev libcli11-dev libxxhash-dev
  libutf8proc-dev libre2-dev libstb-dev libjpeg-dev libexif-dev libarchive-dev libgtest-dev libgmock-dev
  libboost-dev
)
BUILD_PACKAGES=(
  g++ cmake ninja-build ccache pkg-config python3-venv python3-dev libboost-context-dev "${LIBRARY_PACKAGES[@]}"
)
ARM_PACKAGES=(g++-aarch64-linux-gnu qemu-user mmdebstrap llvm-19)
WINDOWS_PACKAGES=(g++-mingw-w64-x86-64-posix libz-mingw-w64-dev wine wine64 dpkg-dev unicode-data python3-six)
EMULATOR_PACKAGES=(bochs bochs-term bochsbios vgabios linux-image-cloud-amd64 isolinux syslinux-common busybox-static)
LINT_PACKAGES=(git clang-format-19 clang-tidy-19 clang-tools-19)

is_installed() {
  [[ $(dpkg-query --show --showformat=' ${db:Status-Status}' "$1" 2>/dev/null) == *" installed"* ]]
}

system_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "Without apt-get, these Debian packages or their equivalents must be present: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}

# A stamp, written last, records which pins an environment has; an interrupted install is redone.
python_packages() {
  local environment=$1 requirements=requirements/$2.txt stamp=$1/$2.installed pins
  pins=$(cat requirements/*.txt | cksum)
  [[ -f $stamp && $(<"$stamp") == "$pins" ]] && return
  echo "Installing $requirements into $environment"
  [[ -x $environment/bin/pip ]] || python3 -m venv "$environment"
  "$environment/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"
  echo "$pins" >"$stamp"
}

# The pinned onnx no longer has the backend cases that were exported from PyTorch; this release does.
exported_cases() {
  local folder=.venv/onnx-cases
  [[ -d $folder/onnx ]] && return
  echo "Installing onnx 1.19.1's test data into $folder"
  .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --target "$folder" onnx==1.19.1
}

# The provider and the backend for ONNX Runtime need its headers, and nothing else of it, to build.
onnxruntime_headers() {
  local folder=$PWD/.venv/onnxruntime package='onnxruntime-cpp=1.24.2=*cpu'
  local without="the provider and the backend for ONNX Runtime will not be built"
  [[ -f $folder/include/onnxruntime/core/session/onnxruntime_ep_c_api.h ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Without micromamba, conda-forge's onnxruntime-cpp cannot be installed: $without"
    return
  fi
  echo "Installing conda-forge's $package into $folder"
  micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
    --prefix "$folder" "$package" || echo "That failed: $without"
}

bundle_python_headers() {
  local folder=$PWD/.venv/python3.12
  [[ -f $folder/include/python3.12/Python.h ]] && return
  echo "Installing conda-forge's Python 3.12 into $folder, with micromamba"
  micromamba create --quiet --yes --no-deps --override-channels --channel conda-forge \
    --prefix "$folder" 'python=3.12.*=*cpython'
}

# Debian 13's, for Bochs 3.0 and its recent processors. They are unpacked, not installed.
emulator() {
  [[ -d $1 ]] && return
  echo "Unpacking Debian 13's ${EMULATOR_PACKAGES[*]} into $1"
  mkdir -p "$(dirname "$1")"
  rm -rf "$1.partial"
  mmdebstrap --quiet --variant=extract --format=directory --include="${EMULATOR_PACKAGES[*]}" trixie "$1.partial"
  mv "$1.partial" "$1"
}

# Debian 12's, unpacked and not installed.
arm_libraries() {
  [[ -d .venv/arm ]] && return
  echo "Unpacking Debian's libraries for Arm into .venv/arm"
  rm -rf .venv/arm.partial
  mmdebstrap --quiet --variant=extract --format=directory --arch=arm64 \
    --include="libc6-dev libstdc++6 ${LIBRARY_PACKAGES[*]}" bookworm .venv/arm.partial
  mv .venv/arm.partial .venv/arm
}

windows_libraries() {
  local stamp=.venv/windows/installed recipe
  recipe=$(cat scripts/windows-libraries.sh cmake/toolchains/windows.cmake | cksum)
  [[ -f $stamp && $(<"$stamp") == "$recipe" ]] && return
  scripts/windows-libraries.sh .venv/windows
  echo "$recipe" >"$stamp"
}

case "$#:${1-}" in
  1:build)
    system_packages "${BUILD_PACKAGES[@]}"
    python_packages .venv build
    onnxruntime_headers
    ;;
  1:test)
    python_packages .venv test
    exported_cases
    ;;
  1:arm)
    system_packages "${ARM_PACKAGES[@]}"
    arm_libraries
    ;;
  1:windows)
    system_packages "${WINDOWS_PACKAGES[@]}"
    windows_libraries
    ;;
  1:rust) command -v cargo >/dev/null || system_packages cargo-web rust-web-clippy rustfmt-web ;;
  1:lint)
    system_packages "${LINT_PACKAGES[@]}"
    python_packages .venv lint
    ;;
  1:install) system_packages git dpkg-dev file ;;
  1:wheel) python_packages .venv wheel ;;
  1:onnxruntime) onnxruntime_headers ;;
  1:bundle) bundle_python_headers ;;
  1:scale) system_packages time ;;
  1:fuzz | 1:sanitize) system_packages clang-19 libclang-rt-19-dev llvm-19 ;;
  2:ray)
    system_packages iproute2
    python_packages "$2" ray
    ;;
  2:serving)
    system_packages wrk
    python_packages "$2" serving
    ;;
  2:avx512)
    system_packages mmdebstrap genisoimage cpio
    emulator "$2"
    ;;
  2:models)
    system_packages espeak-ng wrk
    python_packages "$2" models
    ;;
  *)
    echo "usage: $0 build | test | lint | arm | windows | rust | install | scale | wheel | onnxruntime | fuzz" \
      "| sanitize | bundle | {models | ray | serving | avx512} FOLDER" >&2
    exit 2
    ;;
esac
