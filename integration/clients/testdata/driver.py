"""What the Python drivers share. ../doc.go describes the command line."""

import asyncio
import inspect
import json
import sys


def main(**commands):
    result = commands[sys.argv[1]](*sys.argv[2:])
    if inspect.iscoroutine(result):
        asyncio.run(result)


def read():
    return [json.loads(line) for line in sys.stdin.buffer]


def write(value):
    print(json.dumps(value))


def fields(record):
    """Returns a record's key, value and headers, as keyword arguments that all three clients take."""
    return {
        "key": encode(record["key"]),
        "value": encode(record["value"]),
        "headers": [(name, value.encode()) for name, value in record["headers"]],
    }


def write_record(topic, partition, offset, key, value, headers):
    write({
        "topic": topic, "partition": partition, "offset": offset, "key": decode(key), "value": decode(value),
        "headers": [[name, decode(data)] for name, data in headers or []],
    })


def encode(text):
    return None if text is None else text.encode()


def decode(data):
    return None if data is None else data.decode()
