# Sourced by scripts/vm.sh: the guest that lives in FOLDER, and is reached by SSH on 127.0.0.1:PORT.

guest() {
  ssh -F none -i "$FOLDER/key" -p "$(cat "$FOLDER/port")" -o IdentitiesOnly=yes -o BatchMode=yes -o LogLevel=error \
    -o ConnectTimeout=60 -o StrictHostKeyChecking=accept-new -o HostKeyAlias=guest \
    -o "UserKnownHostsFile=\"$FOLDER/known_hosts\"" user@127.0.0.1 "$@"
}

# A process id that a crash left behind may since have gone to another program.
is_running() { grep -qsF "$FOLDER/disk" "/proc/$(cat "$FOLDER/pid" 2>/dev/null || echo none)/cmdline"; }

# Inside some virtual machines /dev/kvm opens, and the guest then hangs. So see whether the kernel gets to its disk.
kvm_works() {
  local printed
  printed=$(timeout 20 "${QEMU[@]}" -accel kvm -append "console=ttyS0 panic=-1" -no-reboot -serial stdio 2>&1 </dev/null) || true
  [[ $printed == *"Unable to mount root"* ]]
}

boot() {
  local tool began accelerator=tcg
  for tool in qemu-system-x86_64 mmdebstrap mke2fs ssh; do
    has $tool || fail "$tool is missing. Run: sudo apt-get install qemu-system-x86 mmdebstrap e2fsprogs openssh-client"
  done
  mkdir -p "$FOLDER"
  FOLDER=$(cd "$FOLDER" && pwd -P)
  if [ ! -e "$FOLDER/disk" ]; then
    say "Making the guest's disk in $FOLDER, which needs root"
    rm -f "$FOLDER/known_hosts"
    [ -e "$FOLDER/key" ] || ssh-keygen -q -t ed25519 -N '' -C guest -f "$FOLDER/key"
    quietly as_root bash "$ROOT/tests/vm/disk.sh" "$FOLDER" "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
  fi
  began=$SECONDS
  if ! is_running; then
    QEMU=(qemu-system-x86_64 -cpu "max,la57=off" -smp 2 -m 4G -nodefaults -display none -kernel "$FOLDER/vmlinuz")
    ! kvm_works || accelerator=kvm
    "${QEMU[@]}" -accel $accelerator -initrd "$FOLDER/initrd.img" -append "root=/dev/vda rw console=ttyS0" \
      -drive "file=$FOLDER/disk,format=raw,if=virtio,discard=unmap" -device virtio-rng-pci \
      -nic "user,model=virtio-net-pci,ipv6=off,hostfwd=tcp:127.0.0.1:$PORT-:22" \
      -serial "file:$FOLDER/console.log" -pidfile "$FOLDER/pid" -daemonize || fail "QEMU did not start."
    echo "$PORT" >"$FOLDER/port"
    say "Booting the guest with $accelerator. QEMU is process $(cat "$FOLDER/pid")."
  fi
  until guest true </dev/null 2>/dev/null; do
    is_running && [ $((SECONDS - began)) -lt 900 ] || fail "The guest does not answer. See $FOLDER/console.log."
    sleep 2
  done
}

power_off() {
  local began=$SECONDS
  [ -e "$FOLDER/disk" ] || fail "$FOLDER holds no guest."
  FOLDER=$(cd "$FOLDER" && pwd -P)
  is_running || return 0
  guest sudo systemctl poweroff </dev/null || true  # the connection may end before the command does
  while is_running; do
    [ $((SECONDS - began)) -lt 300 ] || fail "The guest did not power off. QEMU is process $(cat "$FOLDER/pid")."
    sleep 1
  done
}
