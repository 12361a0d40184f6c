# Keeps one DHCP client running on each NIC named, and returns at once.
set -e
lib=/var/lib/providerkit/dhclient
run=/run/providerkit-dhclient
PATH=$PATH:/usr/sbin:/sbin

# Without its hook, the client would take a lease and configure nothing.
for program in "$lib/hook" dhclient flock ip; do
  command -v "$program" >/dev/null || { echo "cannot start DHCP: $program is missing" >&2; exit 1; }
done
mkdir -p "$run"
cat >"$run/conf.new" <<CONF
option rfc3442-classless-static-routes code 121 = array of unsigned integer 8;
send host-name = gethostname();
request subnet-mask, broadcast-address, rfc3442-classless-static-routes, routers,
  domain-name, domain-name-servers, domain-search, interface-mtu;
timeout 10;
initial-interval 1;
backoff-cutoff 4;
reboot 3;
retry 5;
CONF
mv -f "$run/conf.new" "$run/conf"

metric=0
for nic do
  metric=$((metric + 100))
  (
    flock -n 9 || exit 0
    trap '' HUP
    cd /
    # With -1 the client gives up if no server answers, whether at first or after a lease has run out.
    while :; do
      if ! { read -r pid <"$run/$nic.pid" && kill -0 "$pid"; }; then
        rm -f "$run/$nic.pid"
        dhclient -1 -cf "$run/conf" -sf "$lib/hook" -lf "$lib/$nic.leases" -pf "$run/$nic.pid" \
          -e "metric=$metric" -e "search_path=$PATH" "$nic" || :
      fi
      sleep 3
    done
  ) 9>"$run/$nic.lock" </dev/null >/dev/null 2>&1 &
done
