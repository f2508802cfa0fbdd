# shellcheck shell=bash
# A stand-in for the Dockerfile's final stage, made from this machine's files.

# make_bare_root DIR BINARY: sets IN_BARE_ROOT to a command that runs the binary there.
make_bare_root() {
  local root=$1 library
  install -D "$2" "$root/usr/local/bin/osimage"
  for library in $(ldd "$2" | grep -o '/[^ ]*'); do
    case ${library##*/} in
      ld-linux* | libc.so.* | libm.so.* | libdl.so.* | libpthread.so.* | librt.so.* | libgcc_s.so.*)
        install -D "$library" "$root$library"
        ;;
      *) die "the binary needs $library, which the container image lacks" ;;
    esac
  done
  install -D -m 644 {,"$root"}/etc/ssl/certs/ca-certificates.crt
  install -d -m 1777 "$root/tmp"

  # What a container runtime would mount.
  echo '127.0.0.1 localhost' >"$root/etc/hosts"
  cp "$OS_CLIENT_CONFIG_FILE" "$root/clouds.yaml"
  kubectl config view --flatten >"$root/kubeconfig"
  chmod -R a+rX "$root"

  IN_BARE_ROOT=(env -i OS_CLIENT_CONFIG_FILE=/clouds.yaml "OS_CLOUD=$OS_CLOUD" KUBECONFIG=/kubeconfig)
  if ((EUID == 0)); then
    IN_BARE_ROOT+=("$(command -v chroot)" --userspec 65532:65532 "$root")
  else
    IN_BARE_ROOT+=("$(command -v unshare)" --map-user 65532 --map-group 65532 --root "$root")
  fi
  IN_BARE_ROOT+=(/usr/local/bin/osimage)
}
