#!/usr/bin/env bash
# Unpacks one architecture's files from dist/ outside the checkout, runs the demo with each, under
# QEMU if need be, and checks the size limits. PYTHON needs numpy and pillow.
#
#   targets/check_package.sh armhf|arm64|amd64
set -euo pipefail
arch=$1 python=${PYTHON:-python3} root=$(realpath "$(dirname "$0")/..")
. "$root/targets/architectures.sh"
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$root/Cargo.toml")
run=("${qemu[@]}" -L "/usr/$triplet")
[ "$arch" != "$(dpkg --print-architecture)" ] || run=()
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The first line that the command prints must name a cat.
sees_a_cat() {
    local what=$1 printed
    printed=$("${@:2}")
    grep -qE 'tabby|tiger cat|Egyptian cat' <<<"${printed%%$'\n'*}" || { echo "$what: $printed" >&2; exit 1; }
    echo "$what: ${printed%%$'\n'*}"
}

at_most() {
    local size
    size=$(stat -c %s "$2")
    echo "${2##*/}: $size bytes"
    [ "$size" -le "$1" ] || [ "${PROFILE:-}" = dev ] || { echo "$2 is over its limit of $1 bytes" >&2; status=1; }
}

check_prefix() {
    local what=$1 prefix=$2 lib=$2/$3
    sees_a_cat "$what, program" "${run[@]}" "$prefix/bin/dunnock" run "$prefix"/share/dunnock/{resnet18.onnx,cat.png}
    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs dunnock)
    "$triplet-gcc" "$prefix/share/doc/dunnock/examples/classify.c" "${flags[@]}" -o classify
    LD_LIBRARY_PATH=$lib sees_a_cat "$what, C" "${run[@]}" ./classify demo.dnk cat.ppm
    ls "$prefix"/share/{man/man1/dunnock.1.gz,bash-completion/completions/dunnock} >/dev/null
}

mkdir tarball
tar -C tarball --strip-components=1 -xf "$root/dist/dunnock-$version-$arch.tar.gz"
dpkg-deb -x "$root/dist/dunnock_${version}_$arch.deb" deb
"$python" -m zipfile -e "$root"/dist/dunnock-"$version"-*_"$machine".whl wheel
cp "$root/dist/dunnock-run-only-$version-$arch" run-only
cp tarball/share/dunnock/cat.png .
"$python" -c 'from PIL import Image; Image.open("cat.png").convert("RGB").save("cat.ppm")'
"${run[@]}" tarball/bin/dunnock convert tarball/share/dunnock/resnet18.onnx -o demo.dnk

check_prefix tarball "$work/tarball" lib
check_prefix deb "$work/deb/usr" "lib/$triplet"
sees_a_cat run-only "${run[@]}" ./run-only run demo.dnk cat.png
if [ ${#run[@]} -eq 0 ]; then
    "$python" -m pip install -q --no-deps --target site "$root"/dist/dunnock-"$version"-*_"$machine".whl
    PYTHONPATH=site sees_a_cat wheel "$python" -c '
import dunnock, numpy, PIL.Image
session = dunnock.Session(dunnock.Model("demo.dnk"))
session.set_frame(numpy.asarray(PIL.Image.open("cat.ppm")))
print(session.model.labels[session.run()[0].argmax()])'
else
    # There is no Python for that architecture here, and the rest of a wheel is the same in all.
    LD_LIBRARY_PATH=wheel/dunnock sees_a_cat "wheel's library" "${run[@]}" ./classify demo.dnk cat.ppm
fi

"$root/targets/check_library.sh" tarball/lib/libdunnock.so
status=0
at_most 1200000 tarball/lib/libdunnock.so
at_most 2000000 run-only
exit $status
