"""Asks the cloud-init on PYTHONPATH what it makes of boot data: a JSON request a line in, an answer a line out.

It calls parsers and renderers only. No boot stage runs, no datasource is looked for, and sockets and
child processes are refused.
"""

import base64
import ctypes
import json
import logging
import os
import sys
import tempfile
import traceback
from typing import Any, Callable

import jsonschema
import yaml
from cloudinit import distros, handlers, helpers, user_data, util
from cloudinit.config import cc_write_files, schema
from cloudinit.distros import ug_util
from cloudinit.handlers.cloud_config import CloudConfigPartHandler
from cloudinit.handlers.jinja_template import JinjaTemplatePartHandler
from cloudinit.handlers.shell_script import ShellScriptPartHandler
from cloudinit.net import netplan, network_manager, network_state, networkd, sysconfig
from cloudinit.sources import DataSourceVMware

Json = dict[str, Any]


def offline(event: str, args: tuple) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen", "os.system"):
        raise RuntimeError(f"the judge is offline: {event}")


sys.addaudithook(offline)

# The guest is not this machine: it has none of our NICs or users.
network_state.get_interfaces_by_mac = dict
network_state.find_interface_name_from_mac = lambda mac: None
util.chownbyname = lambda *args, **kwargs: None

GUESTS = {
    "sles": ("sles", "sysconfig", sysconfig),
    "rhel": ("rhel", "sysconfig", sysconfig),
    "netplan": ("ubuntu", "netplan", netplan),
    "networkd": ("photon", "networkd", networkd),
    "network-manager": ("rhel", "network-manager", network_manager),
}


def read_tree(root: str) -> dict[str, str]:
    files = {}
    for folder, _, names in os.walk(root):
        for name in names:
            with open(os.path.join(folder, name), encoding="utf-8", newline="") as f:
                files[os.path.relpath(f.name, root)] = f.read()
    return files


def netplan_accepts(path: str) -> None:
    lib = ctypes.CDLL("libnetplan.so.0.0")
    lib.netplan_parser_new.restype = lib.netplan_state_new.restype = ctypes.c_void_p
    parser, state = ctypes.c_void_p(lib.netplan_parser_new()), ctypes.c_void_p(lib.netplan_state_new())
    error = ctypes.c_void_p()
    os.chmod(path, 0o600)
    if not (
        lib.netplan_parser_load_yaml(parser, path.encode(), ctypes.byref(error)) & 0xFF
        and lib.netplan_state_import_parser_results(state, parser, ctypes.byref(error)) & 0xFF
    ):
        message = ctypes.create_string_buffer(1024)
        lib.netplan_error_message(error, message, ctypes.c_size_t(len(message)))
        raise ValueError("netplan: " + message.value.decode())


def network_of(request: Json) -> Json:
    config = yaml.safe_load(base64.b64decode(request["data"]))
    if request.get("vmware"):
        return DataSourceVMware.process_metadata(config)["network"]["config"]
    return config.get("network", config)


def render(request: Json, scratch: str) -> Json:
    """What `cloud-init devel net-convert` would write."""
    distro, name, module = GUESTS[request["guest"]]
    config = dict(distros.fetch(distro)(distro, {}, None).renderer_configs.get(name) or {})
    if module is netplan:
        config.update(postcmds=False, netplan_path="netplan.yaml", features=["dhcp-use-domains", "ipv6-mtu"])
    renderer = module.Renderer(config=config)
    state = network_state.parse_net_config_data(network_of(request), renderer=renderer)
    renderer.render_network_state(network_state=state, target=scratch)
    files = read_tree(scratch)
    if module is not netplan:
        return {"files": files}
    if request.get("strict"):
        netplan_accepts(os.path.join(scratch, "netplan.yaml"))
    return {"files": files, "value": yaml.safe_load(files["netplan.yaml"])["network"]}


class Instance:
    def get_instance_id(self) -> str:
        return "i-1"


def merge(request: Json, scratch: str) -> Json:
    """The cloud-config that the modules would get, the scripts made of its commands, and the script parts."""
    paths = helpers.Paths({"cloud_dir": scratch, "run_dir": scratch}, ds=Instance())
    meta = {"hostname": "worker-1", "local-hostname": "worker-1", "local_hostname": "worker-1"}
    v1 = {"local_hostname": "worker-1", "distro": "sles", "awkward": "it's: \"#\\\n", "keys_list": ["a", "b"]}
    with open(paths.get_runpath("instance_data_sensitive"), "w", encoding="utf-8") as f:
        json.dump({"ds": {"meta_data": meta}, "v1": v1}, f)
    config, scripts = CloudConfigPartHandler(paths), ShellScriptPartHandler(paths)
    registered = helpers.ContentHandlers()
    for handler in (config, scripts, JinjaTemplatePartHandler(paths, sub_handlers=[config, scripts])):
        registered.register(handler)
    handlers.call_begin(config, None, "always")
    message = user_data.UserDataProcessor(paths).process(base64.b64decode(request["data"]))
    state = {"handlers": registered, "handlerdir": scratch, "frequency": "always", "handlercount": 0, "data": None, "excluded": []}
    handlers.walk(message, handlers.walker_callback, state)
    merged = config.cloud_buf or {}
    files = {name.removeprefix("scripts/"): text for name, text in read_tree(paths.get_ipath_cur()).items()}
    for key in ("bootcmd", "runcmd"):
        if merged.get(key):
            files[key] = util.shellify(merged[key])
    if request.get("strict"):
        schema.validate_cloudconfig_schema(merged, schema.get_schema(), strict=True)
    return {"value": merged, "files": files}


def write_files(request: Json, scratch: str) -> Json:
    """Runs the write_files module, with each path under the scratch folder."""
    files = merge(request, scratch)["value"]["write_files"]
    cc_write_files.write_files("write_files", [{**f, "path": scratch + f["path"]} for f in files], "root:root")
    return {}


def users(request: Json, scratch: str) -> Json:
    """The accounts that would be made, where the default user is called "image"."""
    distro = distros.fetch("debian")("debian", {"default_user": {"name": "image"}}, None)
    accounts, _ = ug_util.normalize_users_groups(merge(request, scratch)["value"], distro)
    return {"value": {"users": sorted(accounts)}}


def check_schema(request: Json, scratch: str) -> Json:
    config = network_of(request)
    folder = request.get("schemas") or schema.get_schema_dir()
    with open(os.path.join(folder, f"schema-network-config-v{config['version']}.json"), encoding="utf-8") as f:
        valid = jsonschema.Draft4Validator(json.load(f)).is_valid({"network": config})
    return {} if valid else {"error": "it fails the schema"}


def load(request: Json, scratch: str) -> Json:
    return {"value": yaml.safe_load(base64.b64decode(request["data"]))}


class Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.seen: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.seen.append(record.getMessage())


def main() -> None:
    actions: dict[str, Callable[[Json, str], Json]] = {
        "render": render,
        "merge": merge,
        "files": write_files,
        "users": users,
        "schema": check_schema,
        "load": load,
    }
    warnings = Warnings()
    logging.getLogger().addHandler(warnings)
    for line in sys.stdin:
        request, warnings.seen = json.loads(line), []
        try:
            with tempfile.TemporaryDirectory() as scratch:
                answer = actions[request["action"]](request, scratch)
        except Exception:
            answer = {"error": traceback.format_exc(limit=-3)}
        print(json.dumps({**answer, "warnings": warnings.seen}, default=repr), flush=True)


main()
