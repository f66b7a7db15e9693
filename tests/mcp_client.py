"""Uses each tool of `fleet mcp` through the official client. Run it with mcp-client.sh."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio
from mcp import Client, StdioServerParameters

HELD = "SAY first\nAWAIT never"


def server(programs: Path, home: Path) -> StdioServerParameters:
    """A fleet with a scratch home, and one account that follows its prompt's steps."""
    config = home / "config.toml"
    config.write_text(
        f"""
        [accounts.work]
        vendor = "command"
        command = [{json.dumps(str(programs / "stand-in-command"))}]
        models = ["small"]
        allowance = {{ jobs = 100, per = "day" }}
        """
    )
    env = {"HOME": str(home), "FLEET_CONFIG": str(config), "FLEET_STATE_DIR": str(home / "state")}
    return StdioServerParameters(command=str(programs / "fleet"), args=["mcp"], env=env, cwd=home)


async def call(client: Client, tool: str, **arguments: object) -> Any:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.structured_content


async def use_each_tool(client: Client) -> None:
    tools = (await client.list_tools()).tools
    writing = [t.name for t in tools if t.annotations and t.annotations.read_only_hint is False]
    assert sorted(writing) == ["batch", "resume", "run", "start", "stop"], tools

    assert (await call(client, "quota"))["accounts"][0]["state"] == "ok"
    assert (await call(client, "models"))["accounts"][0]["models"] == ["small"]
    assert (await call(client, "route", model="small"))["account"] == "work"
    done = await call(client, "run", prompt='SAY {"n": 1}', schema={"required": ["n"]})
    assert done["data"] == {"n": 1}, done
    more = await call(client, "resume", job=done["job"], message="SAY again")
    assert more["text"].endswith("again"), more

    job = (await call(client, "start", prompt=HELD))["job"]
    assert (await call(client, "status"))["jobs"] == [job]
    assert (await call(client, "stop", job=job))["status"] == "stopped"
    assert (await client.call_tool("run", {"prompt": "hi", "access": "full"})).is_error

    batch = (await call(client, "batch", jobs=["a", "b"], template="SAY {{ line }}"))["batch"]
    report = await call(client, "report", batch=batch, wait="1h")
    assert [row["evidence"] for row in report["done"]] == ["a", "b"], report
    assert (await client.call_tool("diff", {"job": report["done"][0]["job"]})).is_error


async def cancel_a_call(client: Client) -> None:
    jobs = []
    with anyio.CancelScope() as scope:

        async def heard(progress: float, total: float | None, message: str | None) -> None:
            jobs.append(str(message).removeprefix("job "))
            scope.cancel()

        await client.call_tool("run", {"prompt": HELD}, progress_callback=heard)
    assert (await call(client, "status", job=jobs[0], wait="1h"))["status"] == "stopped"


async def main(programs: Path) -> None:
    for mode in ["legacy", "auto"]:
        with TemporaryDirectory() as home, anyio.fail_after(120):
            async with Client(server(programs, Path(home)), mode=mode) as client:
                await use_each_tool(client)
                await cancel_a_call(client)
                print(f"ok: protocol {client.protocol_version}")


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]))
