#!/usr/bin/env bash
# hack/release.sh VERSION [REPOSITORY] puts a release's files in bin/release. REPOSITORY is where the
# image will be pushed, and becomes the chart's default.
source "$(dirname "$0")/lib.sh"

version=$1
repository=${2:-providerkit-ccm}
out=$ROOT/bin/release
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || { echo "want a version such as v1.2.3, not $version" >&2; exit 1; }
cd "$ROOT"
rm -rf "$out"
mkdir -p "$out"

hack/tools/helm.sh
cp -r examples/ccm/chart "$out/chart"
sed -i "s|^  repository: .*|  repository: $repository|" "$out/chart/values.yaml"
"$TOOLS/bin/helm" package "$out/chart" --version "${version#v}" --app-version "$version" --destination "$out"
rm -r "$out/chart"

hack/image.sh "$out/providerkit-ccm-$version.oci.tar" "$version"
for target in linux/amd64 linux/arm64 linux/ppc64le darwin/arm64; do
	GOOS=${target%/*} GOARCH=${target#*/} build_program "$version" ./examples/doctor "$out/doctor-${target/\//-}"
done
cd "$out"
sha256sum -- * >SHA256SUMS
