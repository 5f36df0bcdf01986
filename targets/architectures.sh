# The names that go with the Debian architecture $arch. The packaging scripts source this.
case $arch in
    armhf) rust_target=armv7-unknown-linux-gnueabihf triplet=arm-linux-gnueabihf machine=armv7l qemu=(qemu-arm -cpu cortex-a7) ;;
    arm64) rust_target=aarch64-unknown-linux-gnu triplet=aarch64-linux-gnu machine=aarch64 qemu=(qemu-aarch64 -cpu cortex-a53) ;;
    amd64) rust_target=x86_64-unknown-linux-gnu triplet=x86_64-linux-gnu machine=x86_64 qemu=(qemu-x86_64) ;;
    *) echo "there is no architecture '$arch': choose from armhf, arm64 and amd64" >&2; exit 2 ;;
esac
