"""Takes one visit from a scanner through lobemr to a PACS, and prints what the PACS then holds.

Orthanc 1.10 and storescp listen on every interface, and have no setting against it. So this runs
only in a network namespace of its own, where loopback is all there is and every port is free.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

HOST, INBOX_PORT, PACS_PORT, WEB_PORT = "127.0.0.1", "11112", "4242", "8042"
# The command of docs/pacs.md.
SEND = ("storescu", "-R", "+sd", "+r", "+sp", "*.dcm", "-aec", "PACS", HOST, PACS_PORT)


@contextmanager
def serving(port, *command):
    with subprocess.Popen(command, stdout=sys.stderr) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex((HOST, int(port))) == 0 or server.poll() is not None:
                        break
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def fetch(path):
    with build_opener(ProxyHandler({})).open(f"http://{HOST}:{WEB_PORT}{path}") as reply:
        return reply.read()


def list_studies():
    """Each study's series by their description, with their instances."""
    return {
        study["MainDicomTags"]["StudyInstanceUID"]: {
            series["MainDicomTags"]["SeriesDescription"]: sorted(series["Instances"])
            for series in json.loads(fetch(f"/studies/{study['ID']}/series"))
        }
        for study in json.loads(fetch("/studies?expand"))
    }


def main(folder):
    scanner, inbox, results = (folder / name for name in ("scanner", "inbox", "results"))
    inbox.mkdir()
    settings = {"StorageDirectory": str(folder / "pacs"), "IndexDirectory": str(folder / "pacs")}
    settings |= {"DicomAet": "PACS", "DicomPort": int(PACS_PORT), "HttpPort": int(WEB_PORT)}
    settings |= {"RemoteAccessAllowed": False, "Plugins": [], "SyncStorageArea": False}
    (folder / "orthanc.json").write_text(json.dumps(settings))
    batch = (sys.executable, "-m", "lobemr", "batch", inbox, "--dicom", "-o")
    with (
        serving(WEB_PORT, "Orthanc", folder / "orthanc.json"),
        serving(INBOX_PORT, "storescp", "-od", inbox, "-su", "study", INBOX_PORT),
    ):
        for port in (INBOX_PORT, PACS_PORT):
            run("storescu", "+sd", "+r", HOST, port, scanner)
        found = {"before": list_studies()}
        run(*batch, results, "--settle", "5")
        found["made_while_arriving"] = len(list(results.rglob("*.dcm")))
        run(*batch, results)
        run(*SEND, results)
        found["after"] = list_studies()
        found["instances"] = [sorted(json.loads(fetch("/instances")))]
        run(*batch, folder / "afresh")
        run(*SEND, folder / "afresh")
        found["instances"].append(sorted(json.loads(fetch("/instances"))))
        (series,) = found["after"].values()
        picture = series["LungLobeMR pictures (not reviewed)"][0]
        (folder / "rendered.png").write_bytes(fetch(f"/instances/{picture}/rendered"))
        (document,) = series["LungLobeMR report (not reviewed)"]
        (folder / "stored.pdf").write_bytes(fetch(f"/instances/{document}/pdf"))
    print(json.dumps(found))


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this through test_pacs.py, which gives it a network of its own.")
    run("ip", "link", "set", "lo", "up")
    # Without this, DCMTK waits 40 ms for each image's acknowledgement.
    os.environ["TCP_NODELAY"] = "1"
    main(Path(sys.argv[1]))
