"""Keys and certificates for tests."""

import subprocess


def issue(directory, name, *, issuer=None, host="IP:127.0.0.1"):
    """Writes NAME.crt and NAME.key, and returns their paths. With no issuer, it signs itself."""
    command = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    command += f" -subj /CN={name} -addext subjectAltName={host} -keyout {name}.key -out {name}.crt"
    if issuer:
        command += f" -CA {issuer}.crt -CAkey {issuer}.key -addext basicConstraints=CA:false"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.crt", directory / f"{name}.key"
