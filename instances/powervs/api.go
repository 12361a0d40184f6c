package powervs

import (
	"context"
	"errors"
	"net/http"
	"strings"

	vmapi "github.com/IBM-Cloud/power-go-client/power/client/p_cloud_p_vm_instances"
	dhcpapi "github.com/IBM-Cloud/power-go-client/power/client/p_cloud_service_d_h_c_p"
	"github.com/IBM-Cloud/power-go-client/power/client/workspaces"
	"github.com/IBM-Cloud/power-go-client/power/models"
	"github.com/go-openapi/runtime"
	openapi "github.com/go-openapi/runtime/client"
	"github.com/go-openapi/strfmt"
)

// api makes the calls to PowerVS for one workspace. It uses the SDK's generated clients without
// ibmpisession, which rewrites http.DefaultTransport and reads the environment.
type api struct {
	*Driver
	workspace string
}

func (a api) call(ctx context.Context, withCRN bool, op func(runtime.ClientTransport, runtime.ClientAuthInfoWriter) error) error {
	u := a.urls.powerVS
	return a.do(ctx, func(client *http.Client, token string) error {
		transport := openapi.NewWithClient(u.Host, u.Path, []string{u.Scheme}, client)
		// Otherwise DEBUG in the environment prints each request, with its token.
		transport.Debug = false
		auth := []runtime.ClientAuthInfoWriter{openapi.BearerToken(token)}
		if withCRN {
			auth = append(auth, openapi.APIKeyAuth("CRN", "header", crn(u.Host, a.cfg.Zone, a.cfg.AccountID, a.workspace)))
		}
		return op(transport, openapi.Compose(auth...))
	})
}

func (a api) vms(ctx context.Context) (vms []*models.PVMInstanceReference, err error) {
	err = a.call(ctx, true, func(t runtime.ClientTransport, auth runtime.ClientAuthInfoWriter) error {
		params := vmapi.NewPcloudPvminstancesGetallParamsWithContext(ctx).WithCloudInstanceID(a.workspace)
		reply, err := vmapi.New(t, strfmt.Default).PcloudPvminstancesGetall(params, auth)
		if err != nil {
			return err
		}
		// An empty workspace has an empty array. Anything else must not pass for one.
		if vms = reply.Payload.PvmInstances; vms == nil {
			return errors.New("it has no pvmInstances array")
		}
		return nil
	})
	return vms, err
}

func (a api) dhcpServers(ctx context.Context) (servers models.DHCPServers, err error) {
	err = a.call(ctx, true, func(t runtime.ClientTransport, auth runtime.ClientAuthInfoWriter) error {
		params := dhcpapi.NewPcloudDhcpGetallParamsWithContext(ctx).WithCloudInstanceID(a.workspace)
		reply, err := dhcpapi.New(t, strfmt.Default).PcloudDhcpGetall(params, auth)
		if err != nil {
			return err
		}
		if servers = reply.Payload; servers == nil {
			return errors.New("it is not an array of DHCP servers")
		}
		return nil
	})
	return servers, err
}

func (a api) leases(ctx context.Context, server string) (leases []*models.DHCPServerLeases, err error) {
	err = a.call(ctx, true, func(t runtime.ClientTransport, auth runtime.ClientAuthInfoWriter) error {
		params := dhcpapi.NewPcloudDhcpGetParamsWithContext(ctx).WithCloudInstanceID(a.workspace).WithDhcpID(server)
		reply, err := dhcpapi.New(t, strfmt.Default).PcloudDhcpGet(params, auth)
		if err != nil {
			return err
		}
		if leases = reply.Payload.Leases; leases == nil {
			return errors.New("it has no leases array")
		}
		return nil
	})
	return leases, err
}

func (a api) details(ctx context.Context) (w *models.Workspace, err error) {
	// Only an on-premises location wants a CRN on this call.
	onPremises := strings.Contains(a.cfg.Zone, "satloc")
	err = a.call(ctx, onPremises, func(t runtime.ClientTransport, auth runtime.ClientAuthInfoWriter) error {
		params := workspaces.NewV1WorkspacesGetParamsWithContext(ctx).WithWorkspaceID(a.workspace)
		reply, err := workspaces.New(t, strfmt.Default).V1WorkspacesGet(params, auth)
		if err == nil {
			w = reply.Payload
		}
		return err
	})
	return w, err
}

// text reads one of the SDK's optional strings.
func text(s *string) string {
	if s == nil {
		return ""
	}
	return strings.TrimSpace(*s)
}
