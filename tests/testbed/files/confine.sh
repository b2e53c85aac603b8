# Runs once, in a node's new mount, UTS, IPC and cgroup namespaces. A kubelet expects to own its
# machine, so everything that it shares with this one is made read-only or covered by the node's own.
set -eu
name=$1 state=$2 programs=$3 mount_cgroups=$4
own=$state/$name

read_only() {
    mount --bind "$1" "$1"
    mount -o remount,bind,ro "$1"
}

hostname "$name"
umount --lazy /run/netns # a copy of those mounts would keep the machine's other network namespaces alive
mount --bind "$state" "$state"
mount --bind "$programs" /usr/local/bin
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$own/etc,workdir=$own/etc-work" /etc
mount --bind "$own/kubernetes" /etc/kubernetes
for folder in run var/lib var/log; do mount --bind "$own/$folder" "/$folder"; done
mount -o remount,bind,ro /

# A new sysfs shows the node's own NICs. Mounted in a cgroup namespace, a hierarchy starts at the node's cgroup.
umount --lazy /sys
mount -t sysfs sysfs /sys
mount -o remount,bind,ro /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
eval "$mount_cgroups"

# Only net/ belongs to the node's namespace. In it, conntrack's size is still the machine's.
read_only /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
for file in /proc/sys/net/netfilter/nf_conntrack_max /proc/sys/net/netfilter/nf_conntrack_buckets; do
    if [ -e $file ]; then read_only $file; fi
done
# The kubelet does not start unless these have its values, so it is shown files that do.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=${setting%=*}
    echo "${setting#*=}" >"/run/${file##*/}"
    if [ -e "/proc/sys/$file" ]; then mount --bind "/run/${file##*/}" "/proc/sys/$file"; fi
done

# HostToContainer needs shared mounts. They were made private first, so nothing reaches the machine's.
mount --make-rshared /
echo $$ >"$own/holder.pid"
exec sleep infinity
