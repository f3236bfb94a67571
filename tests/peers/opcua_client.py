"""opcua_client.py URL PASSWORD TASK: runs one of `TASKS` with asyncua.

The accounts are `operator` and `viewer`. `watch` subscribes to every variable, prints "watching"
and sleeps.
"""

import asyncio
import json
import sys
from pathlib import Path

from asyncua import Client, ua
from asyncua.crypto import cert_gen, security_policies
from cryptography.x509.oid import ExtendedKeyUsageOID

url, password, task = sys.argv[1:]
KEY, CERTIFICATE, URI = Path("client.pem"), Path("client.der"), "urn:test:client"
BASIC256_POLICY = security_policies.SecurityPolicyBasic256Sha256
AES256_POLICY = security_policies.SecurityPolicyAes256Sha256RsaPss


async def create_client(policy=None, name=None, secret=password):
    client = Client(url, timeout=20)
    client.application_uri = URI
    if policy:
        key_usages = [ExtendedKeyUsageOID.CLIENT_AUTH]
        await cert_gen.setup_self_signed_certificate(
            KEY, CERTIFICATE, URI, "localhost", key_usages, {}
        )
        await client.set_security(policy, CERTIFICATE, KEY)
    if name:
        client.set_user(name)
        client.set_password(secret)
    return client


class SorterProxy:
    """The variables under the Sorter node, and the values that a subscription has received."""

    async def open(self, session):
        self.namespace_index = await session.get_namespace_index("urn:seedsort")
        self.root = await session.nodes.objects.get_child_from_string(
            f"{self.namespace_index}:Sorter"
        )
        self.node_paths, self.value_history = {}, {}
        await self.browse_variables(self.root, "")
        subscription = await session.create_subscription(100, self)
        await subscription.subscribe_data_change_many(list(self.node_paths))
        await self.wait_until(lambda values: len(values) == len(self.node_paths))
        return self

    async def browse_variables(self, node, path):
        for child in await node.get_children(refs=ua.NodeIds.HasComponent):
            name, node_class = (await child.read_browse_name()).Name, await child.read_node_class()
            if node_class == ua.NodeClass.Variable:
                self.node_paths[child] = path + name
            elif node_class == ua.NodeClass.Object:
                await self.browse_variables(child, f"{path}{name}/")

    def datachange_notification(self, node, value, _data):
        self.value_history.setdefault(self.node_paths[node], []).append(value)

    def get_latest_values(self):
        return {name: values[-1] for name, values in self.value_history.items()}

    async def wait_until(self, predicate):
        async with asyncio.timeout(30):
            while not predicate(self.get_latest_values()):
                await asyncio.sleep(0.02)

    async def call(self, name, *arguments):
        method = await self.root.get_child_from_string(f"{self.namespace_index}:{name}")
        return await self.root.call_method(method.nodeid, *arguments)


async def get_result_or_error(awaitable):
    try:
        return await awaitable
    except ua.UaError as error:
        return type(error).__name__


async def start_as(*credentials):
    async with await create_client(*credentials) as session:
        return await (await SorterProxy().open(session)).call("Start")


async def run_lot():
    async with await create_client(BASIC256_POLICY, "operator") as session:
        sorter = await SorterProxy().open(session)
        responses = [await sorter.call("NewLot", "L-<1>"), await sorter.call("SetSensitivity", 60)]
        responses.append(await sorter.call("Start"))
        await sorter.wait_until(lambda values: values["Lot/Kernels"] >= 60)
        responses.append(await sorter.call("NewLot", "too soon"))
        responses.append(await get_result_or_error(sorter.call("ChooseRecipe", "../recipe")))
        responses.append(await sorter.call("Stop"))
        await sorter.wait_until(lambda values: values["State/Name"] == "Stopped")
        await sorter.call("Abort")
        await sorter.wait_until(lambda values: values["Alarms/Active/fault"])
        return {
            "answers": responses,
            "states": sorter.value_history["State/Number"],
            "now": sorter.get_latest_values(),
        }


async def check_access_denied():
    results = {"untrusted": await get_result_or_error(start_as(BASIC256_POLICY, "operator"))}
    for path in Path("line.state/opcua/rejected").iterdir():
        path.rename(path.parent.with_name("trusted") / path.name)
    for name, credentials in {
        "anonymous": [],
        "anonymous, encrypted": [AES256_POLICY],
        "viewer": [AES256_POLICY, "viewer"],
        "operator, unencrypted": [None, "operator"],
        "wrong password": [BASIC256_POLICY, "operator", "a wrong password"],
    }.items():
        results[name] = await get_result_or_error(start_as(*credentials))
    async with await create_client(BASIC256_POLICY, "operator") as session:
        sorter = await SorterProxy().open(session)
        node = session.get_node(
            ua.NodeId.from_string(f"ns={sorter.namespace_index};s=Recipe/Sensitivity")
        )
        results["write"] = await get_result_or_error(node.write_value(1, ua.VariantType.Int64))
    for _ in range(5):
        await get_result_or_error(start_as(BASIC256_POLICY, "operator", "a wrong password"))
    results["after guessing"] = await get_result_or_error(start_as(BASIC256_POLICY, "operator"))
    return results


async def check_account_deletion():
    """Waits for an input line, then calls methods before and after deleting accounts.toml."""
    async with await create_client(BASIC256_POLICY, "operator") as session:
        sorter = await SorterProxy().open(session)
        print("connected", flush=True)
        await asyncio.to_thread(sys.stdin.readline)
        endpoints = await session.get_endpoints()
        results = {
            "endpoint_urls": sorted({endpoint.EndpointUrl for endpoint in endpoints}),
            "existing_session": await sorter.call("Acknowledge"),
            "new_session": await start_as(BASIC256_POLICY, "operator"),
        }
        Path("line.state/accounts.toml").unlink()
        async with asyncio.timeout(30):
            while isinstance(result := await get_result_or_error(sorter.call("Acknowledge")), list):
                await asyncio.sleep(0.1)
        results["existing_session_after_loss"] = result
        results["new_session_after_loss"] = await get_result_or_error(
            start_as(BASIC256_POLICY, "operator")
        )
        return results


async def hold_subscription():
    async with await create_client() as session:
        await SorterProxy().open(session)
        print("watching", flush=True)
        await asyncio.sleep(600)


async def list_node_names():
    async with await create_client() as session:
        sorter = await SorterProxy().open(session)
        names = {"variables": list(sorter.node_paths.values()), "methods": []}
        for child in await sorter.root.get_children(refs=ua.NodeIds.HasComponent):
            if await child.read_node_class() != ua.NodeClass.Method:
                continue
            method = (await child.read_browse_name()).Name
            names["methods"].append(method)
            for node in await child.get_children(refs=ua.NodeIds.HasProperty):
                scope = f"{method} {(await node.read_browse_name()).Name}"
                names[scope] = [argument.Name for argument in await node.read_value() or []]
        return names


TASKS = {
    "browse": list_node_names,
    "run": run_lot,
    "refused": check_access_denied,
    "watch": hold_subscription,
    "lose_accounts": check_account_deletion,
}
print(json.dumps(asyncio.run(TASKS[task]())))
