# claim, run or wait, for each NIC named.
PATH=$PATH:/usr/sbin:/sbin
run=/run/providerkit-dhclient
hook=/etc/dhcp/dhclient-script
mkdir -p $run /var/lib/dhcp

# Prints the guest's name for a NIC. Where there is no ethN, that means the one that the kernel found Nth.
find_nic() {
  [ ! -e "/sys/class/net/$1" ] || { echo "$1"; return; }
  case ${1#eth} in "$1" | "" | *[!0-9]*) return 1 ;; esac
  for path in /sys/class/net/e*; do
    [ ! -e "$path/ifindex" ] || echo "$(cat "$path/ifindex") ${path##*/}"
  done | sort -n | sed -n "$((${1#eth} + 1))s/.* //p" | grep .
}

# Takes a NIC from whatever else would run a client on it, now and at later boots.
claim() {
  nic=$(find_nic "$1") || return 0
  mark=/etc/dhcp/providerkit.$nic.claimed
  [ ! -e "$mark" ] || return 0
  if [ -d /etc/systemd/network ]; then
    # Were it unmanaged, or waiting for a router, each boot would wait two minutes for networkd.
    printf '[Match]\nName=%s\n[Link]\nRequiredForOnline=carrier\n[Network]\nKeepConfiguration=yes\nIPv6AcceptRA=no\n' "$nic" >"/etc/systemd/network/00-providerkit-$nic.network"
    timeout 30 systemctl try-restart systemd-networkd
  fi
  if [ -d /etc/NetworkManager/conf.d ]; then
    printf '[device-providerkit-%s]\nmatch-device=interface-name:%s\nmanaged=0\n' "$nic" "$nic" >"/etc/NetworkManager/conf.d/providerkit-$nic.conf"
    [ ! -e /run/NetworkManager/devices ] || timeout 30 nmcli device set "$nic" managed no
  fi
  if grep -qs '^BOOTPROTO=.*dhcp' "/etc/sysconfig/network/ifcfg-$nic"; then
    sed -i 's/^BOOTPROTO=.*/BOOTPROTO=none/' "/etc/sysconfig/network/ifcfg-$nic"
    timeout 30 wicked ifreload "$nic"
  fi
  for file in $(grep -ls "^iface $nic inet dhcp" /etc/network/interfaces /etc/network/interfaces.d/*); do
    timeout 30 ifdown "$nic"
    sed -i "s/^iface $nic inet dhcp/iface $nic inet manual/" "$file"
  done
  ip -4 route flush dev "$nic" proto dhcp
  ip -4 address flush dev "$nic" dynamic
  : >"$mark"
} 2>/dev/null

look() { ip -4 -br address show dev "$nic"; ip -4 route show dev "$nic"; cat /etc/resolv.conf; } 2>&1

# Keeps one client running on a NIC, and puts its lease back whenever something else has changed the NIC.
keep() {
  until nic=$(find_nic "$1"); do sleep 1; done
  exec 9>"$run/$nic.lock"
  flock -n 9 || return
  while :; do
    dhclient -d --no-pid -cf /etc/dhcp/providerkit.conf -sf $hook -lf "/var/lib/dhcp/dhclient.providerkit-$nic.leases" -e "metric=$2" "$nic" >/dev/null 2>&1 9>&- &
    client=$!
    while sleep 3 && kill -0 $client 2>/dev/null; do
      now=$(look)
      [ "$now" != "$sound" ] || continue
      reason=MEND interface=$nic metric=$2 $hook
      [ "$now" != "$(look)" ] || sound=$now
    done
  done
}

verb=$1 metric=0 seconds=0
shift
for name do
  metric=$((metric + 100))
  case $verb in
  claim) claim "$name" ;;
  run) keep "$name" $metric & ;;
  wait)
    until [ -e "$run/$(find_nic "$name").bound" ]; do
      [ $((seconds += 1)) -le 60 ] || { echo "no DHCP lease for $name yet; the boot goes on" >&2; break; }
      sleep 1
    done
    ;;
  esac
done
wait
