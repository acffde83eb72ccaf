import asyncio

from capd.protos import shell_pb2


async def test_a_stream_that_ends_while_its_caller_writes_gives_its_result(daemon):
    async def endless_input():
        yield shell_pb2.ExecInput(start={"command": {"argv": ["false"]}})
        while True:
            yield shell_pb2.ExecInput(stdin=b"x")
            await asyncio.sleep(0)

    async with daemon.session() as s:
        for _ in range(20):
            outputs = s.shell._link.download("Exec", endless_input(), shell_pb2.ExecOutput)
            assert [output.exit_code async for output in outputs] == [1]
