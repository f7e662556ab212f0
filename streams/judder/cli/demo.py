"""``judder demo``: scores a simulated plant in this process, or publishes it to Kafka."""

from pathlib import Path
from typing import Annotated

import typer

from judder.allocation import tune_allocation
from judder.cli.output_paths import check_output_paths
from judder.errors import InputError

app = typer.Typer()
_DEFAULT_REPORT_PATH = Path("judder-demo.html")


@app.command()
def demo(
    stream: Annotated[
        bool,
        typer.Option("--stream", help="Publish the records to Kafka, and continue in real time."),
    ] = False,
    history_only: Annotated[
        bool, typer.Option("--history-only", help="With --stream: exit at the current time.")
    ] = False,
    weeks: Annotated[
        bool,
        typer.Option("--weeks", help="With --stream: simulate the four weeks of `make plant`."),
    ] = False,
    report_path: Annotated[
        Path | None,
        typer.Option("--report", help=f"Path of the HTML report. Default: {_DEFAULT_REPORT_PATH}."),
    ] = None,
) -> None:
    """Score four days of a simulated plant, print each machine's condition, and write a report.

    Example: judder demo
    """
    if stream and report_path:
        raise InputError(
            "--report cannot be combined with --stream",
            "The streamed results appear in the dashboards.",
        )
    if (history_only or weeks) and not stream:
        raise InputError(f"{'--weeks' if weeks else '--history-only'} requires --stream")
    if stream:
        _publish_demo(history_only, weeks)
    else:
        _score_demo(report_path or _DEFAULT_REPORT_PATH)


def _score_demo(report_path: Path) -> None:
    check_output_paths([report_path], [])
    print("Simulating four days of a plant. The first run also compiles Judder's kernels.\n")
    tune_allocation()
    from judder.analysis.demo import score_demo_plant

    summary, report = score_demo_plant()
    summary.print()
    report.write(report_path)
    print(f"Wrote {report_path}: open it for the trends and spectra behind each condition.")
    print("For a recording of your own: judder monitor FILE --report report.html")


def _publish_demo(history_only: bool, weeks: bool) -> None:
    from judder.cli.service import start_service
    from judder.gateway import Gateway
    from judder.retry import retry_until_stopped
    from judder.services.demo_stream import DemoStream
    from judder.settings import Settings

    settings, stop_event = Settings.from_environment(), start_service()
    with Gateway(settings=settings) as gateway:
        gateway.flush()  # the simulation resumes after what an earlier run left in the spool
        demo_stream = DemoStream(settings, weeks)
        record_count = demo_stream.publish_due_records(gateway, stop_event)
        if history_only:
            gateway.flush()
        else:  # it runs as a service, so it outlasts an outage of Kafka
            retry_until_stopped(gateway.flush, stop_event)
        topic = settings.get_topic_name("chunks")
        # deploy/plant waits for a line that starts with "Sent ".
        print(f"Sent {record_count:,} simulated records to {topic}.", flush=True)
        if not history_only and not stop_event.is_set():
            print("The simulation continues in real time. Press Ctrl-C to stop it.", flush=True)
            demo_stream.publish_in_real_time(gateway, stop_event)
