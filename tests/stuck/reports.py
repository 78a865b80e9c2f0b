import re

from harness import SOURCE


def line_of(name, text):
    """The number of the only line of that file in this folder that has the text."""
    lines = (SOURCE / "tests/stuck" / name).read_text().splitlines()
    number, = (number for number, line in enumerate(lines, 1) if text in line)
    return number


def without_details(report):
    """Without what differs from run to run, and without folders."""
    return re.sub(r" \((pid .*?|\d+ s)\)|(?<= at )\S*/", "", report)


def why(koine, *words):
    return koine.run(koine.command("koine"), "why", *words)


def paths_of(nodes, rank):
    """The stacks that a rank has in a tree from --stacks --json, as the text names their frames."""
    paths = [[]]
    for node in nodes:
        if any(first <= rank <= last for first, last in node["ranks"]):
            if node["depth"] < len(paths[-1]):
                paths.append(paths[-1][:node["depth"]])
            place = f" at {node['file'].split('/')[-1]}:{node['line']}" if "line" in node else ""
            paths[-1].append(node["function"] + place)
    return paths
