"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1, help="Seed of the random numbers.")]
Name = Annotated[str, typer.Option(help="Name of the running lab.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A model file, or a bundled model's name.")]
PolicyOut = Annotated[Path | None, typer.Option("--out", help="Write the policy to this file.")]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Zone of times that name none: Europe/Stockholm, +02:00, UTC or local."),
]
Columns = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Columns of a CSV log with no header, as in timestamp,priority,msg.")
]
ATTACKER_HELP = "novice, experienced, expert, or the path of an attacker."
AttackerName = Annotated[str, typer.Option("--attacker", help=ATTACKER_HELP)]
HostName = Annotated[str, typer.Argument(help="A host of the lab, or attacker, clients, gateway or ids.")]
Pipeline = Annotated[str, typer.Option(metavar="embedded|kafka", help="What turns events into counts.")]
Ids = Annotated[str, typer.Option(metavar="suricata|snort|auto", help="The IDS. auto is Snort if it starts here.")]
KafkaConfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A client.properties file with your Kafka's TLS and SASL settings.")
]
Step = Annotated[str, typer.Option(help="The length of a step.")]
POLICY_HELP = "A policy file, a baseline's name or py:module:object."
PolicyName = Annotated[str, typer.Option("--policy", help=POLICY_HELP)]
Policies = Annotated[list[str] | None, typer.Option("--policy", help=f"{POLICY_HELP} Repeat it to compare several.")]
Folder = Annotated[Path | None, typer.Option("--out", help="Folder for the results.", show_default="a new one")]
Recorded = Annotated[bool, typer.Option("--recorded", help="Use the shipped recording, and no Docker.")]
BaselineModel = Annotated[str | None, typer.Option("--model", help="The model for a baseline or a py: policy.")]
StopActions = Annotated[str | None, typer.Option(metavar="A,B,...", help="What the stops do, first to last.")]
Force = Annotated[bool, typer.Option("--force", help="Run a policy made with another step length or IDS.")]
Figures = Annotated[str | None, typer.Option(metavar="svg|pdf", help="Also save each figure, for a paper.")]
Traces = Annotated[list[Path], typer.Argument(metavar="TRACE...", help="Traces, as .csv or .parquet files.")]
Stops = Annotated[int, typer.Option(help="The number of stops that the defender has.")]
Kind = Annotated[
    str, typer.Option(help="plain, mixture, stops, joint, phases, regimes, or auto to choose on held-out data.")
]
Channels = Annotated[list[str] | None, typer.Option("--channel", help="Use only this channel. Repeat it for more.")]
Probability = Annotated[float | None, typer.Option("--p", help="The probability that a step starts an intrusion.")]
HtmlReport = Annotated[Path | None, typer.Option("--report", help="Write an HTML report to this file.")]
