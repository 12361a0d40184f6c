# Installs the hook, $1, and the service, $2, for the NICs that follow, and waits for their leases.
# The service is what survives a reboot, when the platform may no longer have the user-data.
set -e
PATH=$PATH:/usr/sbin:/sbin
for program in dhclient flock ip systemctl; do
  command -v $program >/dev/null || { echo "cannot start DHCP: $program is missing" >&2; exit 1; }
done

# A file is replaced whole, since it may be running.
put() {
  mkdir -p "${1%/*}"
  cat >"$1.new"
  chmod "$2" "$1.new"
  mv -f "$1.new" "$1"
}

# The paths are among the few that dhclient's AppArmor profile allows.
service=/etc/dhcp/providerkit-dhclient
printf %s "$1" | put /etc/dhcp/dhclient-script 755
printf %s "$2" | put $service 644
shift 2
put /etc/dhcp/providerkit.conf 644 <<END
option rfc3442-classless-static-routes code 121 = array of unsigned integer 8;
send host-name = gethostname();
request subnet-mask, broadcast-address, rfc3442-classless-static-routes, routers,
  domain-name, domain-name-servers, domain-search, interface-mtu;
timeout 20;
initial-interval 3;
backoff-cutoff 8;
retry 3;
END
echo 'network: {config: disabled}' | put /etc/cloud/cloud.cfg.d/99-providerkit-dhclient.cfg 644

# cloud-init runs this before the targets that a unit waits for by default.
put /etc/systemd/system/providerkit-dhclient.service 644 <<END
[Unit]
DefaultDependencies=no
RequiresMountsFor=/var/lib
After=systemd-remount-fs.service apparmor.service network-pre.target
Before=network-online.target shutdown.target
Conflicts=shutdown.target
[Service]
ExecStart=/bin/sh $service run $*
ExecStartPost=/bin/sh $service wait $*
TimeoutStartSec=infinity
Restart=always
[Install]
WantedBy=multi-user.target network-online.target
END
sh $service claim "$@"
systemctl --quiet enable providerkit-dhclient
systemctl --no-block start providerkit-dhclient
sh $service wait "$@"
