"""The command `judder publish`, which sends recordings to Kafka."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judder.cli.input_options import add_input_options
from judder.cli.listing import format_late_notice
from judder.cli.site_inputs import open_site_inputs
from judder.errors import JudderError

if TYPE_CHECKING:
    from judder.recordings import InputOptions

app = typer.Typer()


@app.command()
@add_input_options
def publish(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or directories.")],
    options: InputOptions,
    realtime: Annotated[
        bool,
        typer.Option(
            "--realtime", help="Send at the recorded rate, dated from now or from --start."
        ),
    ] = False,
) -> None:
    """Send recordings or trend tables to Kafka, as the records that `judder monitor` would score.

    Example: judder publish run.npy --rate 25600 --unit g --every 10s --machine pump-7
    """
    from rich.console import Console
    from rich.progress import track

    from judder.gateway import Gateway
    from judder.gateway.playback import check_end_time, replay_in_real_time
    from judder.records.chunk import Chunk
    from judder.records.times import SECOND, format_time
    from judder.reports.printing import print_notes
    from judder.services.late_records import LateRecordCounter
    from judder.settings import Settings

    settings = Settings.from_environment()
    source = open_site_inputs(paths, options, settings)
    if realtime:
        records = replay_in_real_time(source, redate=options.start is None)
    else:
        check_end_time(source)
        records = iter(source)
    late_records = LateRecordCounter(settings, source.machines)
    console = Console(stderr=True)
    record_count = first_time = last_time = 0
    noun = "chunks"
    with Gateway(settings=settings, spool=False) as gateway:
        for record in track(
            records,
            "Publishing",
            source.total,
            console=console,
            transient=True,
            disable=not console.is_terminal,
        ):
            gateway.publish(record)
            late_records.add_record(record)
            record_count += 1
            first_time, last_time = first_time or record.time, record.time
            noun = noun if isinstance(record, Chunk) else "records"
            if gateway.misdated:
                break
    print_notes(source.notes)
    if gateway.misdated:
        raise JudderError(
            f"workers will reject {gateway.misdated:,} of the {record_count:,} {noun} that were "
            "sent, because their times are over 10 minutes ahead of Kafka's clock",
            "Correct the clock of this computer or of the broker.",
        )
    machines = (
        source.machines[0] if len(source.machines) == 1 else f"{len(source.machines)} machines"
    )
    topic = settings.get_topic_name("chunks")
    period = " to ".join(format_time(time // SECOND * SECOND) for time in (first_time, last_time))
    print(f"Published {record_count:,} {noun} of {machines} to {topic}, dated {period}")
    if late_records.late_count:
        print(format_late_notice(late_records.late_count, source.machines))
