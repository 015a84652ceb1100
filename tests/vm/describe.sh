# Run in the guest: says what the results were measured on.
source /etc/os-release
echo "$PRETTY_NAME, Linux $(uname -r), $(systemctl --version | sed -n '1s/ (.*//p'), $(python3 --version)"
echo "Virtualization: $(systemd-detect-virt) (kvm is hardware, qemu is software). User: $(id)"
docker info --format 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}} through {{.CgroupDriver}}' || true
