# Writes a Debian 13 disk, kernel and initrd into FOLDER, with nothing that set-up should install itself.
# Usage, as root: bash disk.sh FOLDER TRUSTED_CERTIFICATES
set -euo pipefail
folder=$1 certificates=$2
tree=$(mktemp -d "$folder/tree.XXXXXX")
trap 'rm -rf --one-file-system "$tree"' EXIT
chmod 755 "$tree"

mmdebstrap --variant=important \
  --include=linux-image-amd64,systemd-sysv,dbus,libpam-systemd,sudo,openssh-server,ca-certificates,python3 trixie "$tree"

echo guest >"$tree/etc/hostname"
echo "127.0.0.1 localhost guest" >"$tree/etc/hosts"
echo "/dev/vda / ext4 defaults,discard 0 1" >"$tree/etc/fstab"
echo "nameserver 10.0.2.3" >"$tree/etc/resolv.conf"  # QEMU's relay to this machine's resolver
printf '[Match]\nName=en*\n[Network]\nDHCP=ipv4\n' >"$tree/etc/systemd/network/wired.network"
chroot "$tree" systemctl enable systemd-networkd
# Their runs would take apt's lock away from set-up.
chroot "$tree" systemctl mask apt-daily.timer apt-daily-upgrade.timer

# The guest's downloads pass through whatever proxy intercepts this machine's.
cp "$certificates" "$tree/usr/local/share/ca-certificates/host.crt"
chroot "$tree" update-ca-certificates

chroot "$tree" useradd --create-home --shell /bin/bash user
echo "user ALL=(ALL:ALL) NOPASSWD: ALL" >"$tree/etc/sudoers.d/user"
install -D -m 644 "$folder/key.pub" "$tree/home/user/.ssh/authorized_keys"
chroot "$tree" chown -R user: /home/user

cp "$tree"/boot/vmlinuz-* "$folder/vmlinuz"
cp "$tree"/boot/initrd.img-* "$folder/initrd.img"
mke2fs -q -F -t ext4 -d "$tree" "$folder/disk.part" 16G
chown --reference="$folder/key" "$folder"/{vmlinuz,initrd.img,disk.part}
mv "$folder/disk.part" "$folder/disk"
