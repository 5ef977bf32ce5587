"""Writes seeded traffic for timing `penstock simulate`: make_log.py csv|nginx|envoy LINES."""

import random
import sys
import time

START = 1_800_000_000
CALLS_PER_SECOND = 2_000
CALLERS = 100_000
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36"


def line(form, index, rng):
    # A tenth of the calls come from ten callers, who go over their limits.
    caller = rng.randrange(10 if rng.random() < 0.1 else CALLERS)
    ip = f"10.{caller >> 16}.{caller >> 8 & 255}.{caller & 255}"
    request = f"GET /v1/links/{rng.randrange(10**6)}?page=2"
    # Lines are written in the order in which their calls end.
    millis = int(rng.expovariate(1 / 50))
    seconds, fraction = divmod(START * 1000 + index * 1000 // CALLS_PER_SECOND - millis, 1000)
    if form == "nginx":
        stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(seconds))
        return f'{ip} - key-{caller} [{stamp}] "{request} HTTP/1.1" 200 312 "-" "{AGENT}"\n'
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{fraction:03}Z"
    if form == "csv":
        return f"{stamp},key-{caller},{ip},{request}\n"
    return (
        f'[{stamp}] "{request} HTTP/1.1" 200 - 0 312 {millis} {millis} "{ip}" "{AGENT}" '
        f'"{index:036}" "api.example.com" "10.9.0.5:8000"\n'
    )


if __name__ == "__main__":
    form, lines = sys.argv[1], int(sys.argv[2])
    rng = random.Random(1)
    if form == "csv":
        print("time,key,ip,endpoint")
    sys.stdout.writelines(line(form, index, rng) for index in range(lines))
