from dagfuse.models.reply import ErrorInfo
from tests.store.samples import a_call, a_task, a_trace, sql

SECRET = "hunter2-hunter2"


async def test_no_column_of_a_trace_keeps_a_secret(store):
    leak = f"{SECRET} and from-the-config"
    trace = a_trace(
        code=f'const p = "{SECRET}"; // from-the-config',
        intent=leak,
        args={"p": leak, leak: 1},
        result=[leak],
        logs=[leak],
        error=ErrorInfo(kind="tool", message=leak),
        task_results=[a_task(args=leak, result={"x": leak}, loop_condition=f'while(p === "{SECRET}")')],
        calls=[a_call(args={"password": SECRET}, result=leak)],
    )
    before = trace.model_copy(deep=True)
    store.traces.record(trace)
    assert trace == before
    assert len((await store.traces.get(trace.trace_id)).code) == len(trace.code)
    everything = await sql(store, "SELECT execution_trace::text FROM execution_trace")
    assert "hunter" not in everything and "from-the-config" not in everything
