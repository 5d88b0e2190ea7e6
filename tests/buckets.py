"""SeaweedFS as an S3 server on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

from pyarrow import fs

SERVICES = [
    f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]
KEYS = {"accessKey": "made-up", "secretKey": "made-up-too"}


class Bucket:
    url = "s3://studies/some prefix"

    def __init__(self, folder):
        folder.mkdir()
        with ExitStack() as stack:
            ports = {
                name: stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for name in SERVICES
            }
        user = {"name": "test", "credentials": [KEYS], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "master.electionTimeout": "1s",
            "volume.max": 0,
            "volume.minFreeSpace": "100MiB",
        }
        self.command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        self.folder, self.process = folder, None
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
            "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        client = fs.S3FileSystem(
            endpoint_override=self.variables["AWS_ENDPOINT_URL"], allow_bucket_creation=True
        )
        deadline = time.monotonic() + 120
        while True:
            try:
                client.create_dir("studies")
                with client.open_output_stream("studies/ready") as file:
                    file.write(b"yes")
                return
            except OSError:
                assert self.process.poll() is None and time.monotonic() < deadline, (
                    self.folder / "log"
                ).read_text()[-2000:]
                time.sleep(0.5)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
