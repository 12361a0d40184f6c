package powervs

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/providerkit/providerkit/instances/driverkit"
)

// Endpoints replaces IBM's public endpoints. Each is a URL, or a host that is reached by HTTPS.
type Endpoints struct {
	// PowerVS defaults to <region>.power-iaas.cloud.ibm.com, where the region is derived from the zone.
	// A value that starts with "power-iaas." gets that region in front too.
	PowerVS string
	// IAM defaults to iam.cloud.ibm.com.
	IAM string
	// ResourceController defaults to resource-controller.cloud.ibm.com.
	// It is called only to look up a workspace by name.
	ResourceController string
}

type urls struct {
	powerVS, iam, resourceController *url.URL
}

func (e Endpoints) resolve(zone string, names fieldNames) (urls, error) {
	var errs []error
	parse := func(name, text string) *url.URL {
		u, err := driverkit.ParseURL(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		return u
	}
	powerVS := cmp.Or(e.PowerVS, "power-iaas.cloud.ibm.com")
	if strings.HasPrefix(powerVS, "power-iaas.") {
		powerVS = hostRegion(zone) + "." + powerVS
	}
	u := urls{
		powerVS:            parse(names.powerVS, powerVS),
		iam:                parse(names.iam, cmp.Or(e.IAM, "iam.cloud.ibm.com")),
		resourceController: parse(names.resourceController, cmp.Or(e.ResourceController, "resource-controller.cloud.ibm.com")),
	}
	return u, errors.Join(errs...)
}

// hostRegion gives the region whose host serves a zone: osa21 is in osa, and eu-de-1 in eu-de.
func hostRegion(zone string) string {
	stem := strings.TrimRight(zone, "0123456789")
	if !strings.Contains(zone, "-") {
		return stem
	}
	if region, numbered := strings.CutSuffix(stem, "-"); numbered {
		return region
	}
	return zone
}

// crn names a workspace as IBM's SDK does, which takes any host that it does not know for staging.
func crn(host, zone, account, workspace string) string {
	cloud, service := "staging", "power-iaas"
	if strings.Contains(host, "ppc-aas") {
		service = "ppc-aas"
	}
	if strings.Contains(host, "."+service+".cloud.ibm.com") {
		cloud = "bluemix"
	}
	return fmt.Sprintf("crn:v1:%s:public:%s:%s:a/%s:%s::", cloud, service, zone, account, workspace)
}
