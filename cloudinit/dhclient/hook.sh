#!/bin/sh
# Applies a DHCP lease. It removes only what it added, so a virtual IP and others' routes stay.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
run=/run/providerkit-dhclient
state=$run/$interface
resolver=/etc/resolv.conf
set -f

# The NICs share the resolver, and a lease must not be mended as it expires.
exec 8>$run/hook.lock
flock 8

# An address that leaves takes its subnet's later ones with it, unless they are promoted.
set_address() {
  old=$(cat "$state.address" 2>/dev/null)
  if [ -n "$old" ] && [ "$old" != "$1" ]; then
    echo 1 >"/proc/sys/net/ipv4/conf/$interface/promote_secondaries"
    ip -4 address del "$old" dev "$interface"
  fi
  echo "$1" >"$state.address"
  [ -z "$1" ] || ip -4 address replace "$1" broadcast + dev "$interface"
}

# Option 121 is a run of: a length, that many bits of destination in whole bytes, and a router.
classless_routes() {
  while [ $# -ge 5 ] && [ "$1" -le 32 ]; do
    bits=$1 to=
    shift
    for first in 0 8 16 24; do
      if [ "$bits" -gt "$first" ]; then
        to=$to.$1
        shift
      else
        to=$to.0
      fi
    done
    [ $# -ge 4 ] || break
    echo "${to#.}/$bits $1.$2.$3.$4"
    shift 4
  done
}

# Prints "destination router metric". RFC 3442 has classless routes replace the routers option.
lease_routes() {
  if [ -n "$new_rfc3442_classless_static_routes" ]; then
    classless_routes $new_rfc3442_classless_static_routes
  else
    for router in $new_routers; do echo "0.0.0.0/0 $router"; done
  fi | {
    seen=
    while read -r to router; do
      m=$metric
      for earlier in $seen; do [ "$earlier" != "$to" ] || m=$((m + 1)); done
      seen="$seen $to"
      echo "$to $router $m"
    done
  }
}

# "append" leaves alone both an equal route and someone else's to the same place.
set_routes() {
  [ -f "$state.routes" ] && while read -r to router m; do
    echo "$1" | grep -qxF "$to $router $m" ||
      ip -4 route del "$to" dev "$interface" proto dhcp metric "$m" 2>/dev/null
  done <"$state.routes"
  echo "$1" | grep . >"$state.routes"
  add_routes
}

add_routes() {
  address=$(cat "$state.address")
  while read -r to router m; do
    set -- via "$router" onlink
    [ "$router" != 0.0.0.0 ] || set -- scope link
    ip -4 route append "$to" "$@" dev "$interface" proto dhcp src "${address%/*}" metric "$m" 2>/dev/null
  done <"$state.routes"
}

lease_dns() {
  for domain in ${new_domain_search:-$new_domain_name}; do echo "search ${domain%.}"; done
  for server in $new_domain_name_servers; do echo "nameserver $server"; done
}

# The resolver gets the DNS of every NIC's lease, best metric first. With none, it is as we found it.
set_dns() {
  echo "$1" >"$run/dns.$((100000 + metric))"
  apply_dns
}

apply_dns() {
  set +f
  all=$(cat "$run"/dns.*)
  set -f
  search= servers=
  for word in $all; do
    case $word in
    search | nameserver) kind=$word ;;
    *)
      case "$search $servers " in *" $word "*) continue ;; esac
      if [ "$kind" = search ]; then search="$search $word"; else servers="$servers $word"; fi
      ;;
    esac
  done
  text=$(
    [ -z "$search" ] || echo "search$search"
    for server in $servers; do echo "nameserver $server"; done
  )
  # The file is often a link to one that another program writes, which has to be told instead.
  target=$(readlink -m $resolver)
  case $target in
  */systemd/*)
    # resolvectl needs D-Bus, which starts after cloud-init.
    update /run/systemd/resolved.conf.d/providerkit.conf "$(printf '%s\n' '[Resolve]' "${servers:+DNS=$servers}" "${search:+Domains=$search}")" &&
      timeout 30 systemctl try-restart systemd-resolved 8>&-
    ;;
  */resolvconf/*)
    update $run/resolvconf "$text" && resolvconf -a providerkit.dhclient <$run/resolvconf 8>&-
    ;;
  *)
    if [ -n "$text" ]; then
      [ -f $run/found ] || cat $resolver >$run/found 2>/dev/null
      update "$target" "$(echo "$text"; [ -n "$servers" ] || grep ^nameserver $run/found; grep ^options $run/found)"
    elif [ -f $run/found ]; then
      update "$target" "$(cat $run/found)"
      rm $run/found
    fi
    ;;
  esac
}

# Writes a file, and fails if it had that text already.
update() {
  [ "$2" != "$(cat "$1" 2>/dev/null)" ] && mkdir -p "${1%/*}" && printf '%s\n' "$2" >"$1"
}

case $reason in
PREINIT)
  ip link set dev "$interface" up
  ;;
BOUND | RENEW | REBIND | REBOOT)
  [ "${new_interface_mtu:-0}" -lt 576 ] || ip link set dev "$interface" mtu "$new_interface_mtu"
  set_address "$new_ip_address/${new_subnet_mask:-32}" || exit 1
  set_routes "$(lease_routes)"
  set_dns "$(lease_dns)"
  : >"$state.bound"
  ;;
MEND)
  ip link set dev "$interface" up
  if [ -e "$state.bound" ]; then
    set_address "$(cat "$state.address")"
    add_routes
    apply_dns
  fi
  ;;
EXPIRE | FAIL | RELEASE | STOP)
  rm -f "$state.bound"
  set_routes ""
  set_address ""
  set_dns ""
  ;;
TIMEOUT)
  # No server has confirmed the remembered lease, and a clone may remember the same one.
  exit 1
  ;;
esac
exit 0
