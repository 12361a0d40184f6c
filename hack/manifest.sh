#!/usr/bin/env bash
# Prints examples/ccm/manifest.yaml, which is the chart's output for vSphere.
source "$(dirname "$0")/lib.sh"

cat <<'EOF'
# Made from the chart by `make generate`, for vSphere. For another platform, render the chart:
#   helm template providerkit-ccm examples/ccm/chart -n kube-system --set provider=nutanix
# Before applying: set the image, list the Secrets that your config file names in the Role
# providerkit-ccm-credentials, and store that file:
#   kubectl -n kube-system create secret generic cloud-config --from-file=cloud.conf=FILE
EOF
"$TOOLS/bin/helm" template providerkit-ccm "$ROOT/examples/ccm/chart" -n kube-system --set provider=vsphere | grep -v -e '^# Source: ' -e '^$'
