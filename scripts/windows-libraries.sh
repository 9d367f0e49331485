#!/usr/bin/env bash
# Builds Planish's libraries for Windows from the distribution's source packages, and installs them under FOLDER/usr.
#
#   scripts/windows-libraries.sh FOLDER
set -euo pipefail
toolchain=$(realpath "$(dirname "$0")/../cmake/toolchains/windows.cmake")
mkdir -p "$1/usr" "$1/licenses"
root=$(realpath "$1")
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Source packages have an index of their own, which is kept out of the system's configuration.
mkdir lists
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
  "Origin: $(dpkg-vendor --query Vendor)" 'Created-By: Packages' | sort --unique >sources.list
apt_sources() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$work/lists" \
    -o Dir::Cache="$work" -o APT::Sandbox::User="$(id --user --name)" "$@" >/dev/null
}
apt_sources update

apt_sources source --only-source fmtlib highway xxhash utf8proc re2 libarchive googletest
# Debian's source leaves out the generated files.
PATH=/usr/bin make --silent --directory re2-*/ REBUILD_TABLES=1 re2/{perl_groups,unicode_casefold,unicode_groups}.cc

# build PACKAGE SUBFOLDER OPTION...
build() {
  echo "Building $1 for Windows"
  local source=("$1"-*/)
  cmake -S "$source$2" -B "build/$1" -G Ninja --toolchain "$toolchain" --install-prefix "$root/usr" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE='-O2 -DNDEBUG -w' -DBUILD_{SHARED_LIBS,TESTING}=OFF \
    "${@:3}" >log 2>&1 && cmake --build "build/$1" --target install >>log || { cat log; exit 1; }
  cp "${source}debian/copyright" "$root/licenses/$1.txt"
}

build fmtlib . -DFMT_{DOC,TEST}=OFF
build highway . -DHWY_ENABLE_{CONTRIB,EXAMPLES,TESTS}=OFF
build xxhash cmake_unofficial -DXXHASH_BUILD_XXHSUM=OFF
build utf8proc .
build re2 . -DRE2_BUILD_TESTING=OFF
build libarchive . -DENABLE_{ACL,CAT,CNG,CPIO,ICONV,OPENSSL,TAR,TEST,WERROR,XATTR}=OFF
# It builds a DLL too, which CMake would prefer.
rm "$root"/usr/{bin/libarchive.dll,lib/libarchive.dll.a}
mv "$root"/usr/lib/libarchive{_static,}.a
build googletest . -DBUILD_GMOCK=OFF

# These have only headers, which suit any system.
for package in cli11:libcli11-dev nlohmann-json:nlohmann-json3-dev protozero:libprotozero-dev; do
  dpkg --listfiles "${package#*:}" | grep -E '^/usr/(include|share/cmake|lib/cmake)/' |
    tar --create --no-recursion --files-from - 2>/dev/null | tar --extract --directory "$root"
  cp "/usr/share/doc/${package#*:}/copyright" "$root/licenses/${package%:*}.txt"
done
for part in boost:libboost-dev zlib:libz-mingw-w64-dev mingw-w64:mingw-w64-common gcc-runtime:gcc-mingw-w64-base; do
  cp "/usr/share/doc/${part#*:}/copyright" "$root/licenses/${part%:*}.txt"
done
rm "$root/licenses/googletest.txt"
ln --symbolic --force /usr/include/boost "$root/usr/include/"
