from tests.e2e import certificates, harness


def test_credentials_reach_a_tls_sidecar_and_check_its_certificate(driver, tmp_path, key):
    ca, _ = certificates.issue(tmp_path, "ca")
    other_ca, _ = certificates.issue(tmp_path, "other-ca")
    cert, private = certificates.issue(tmp_path, "sidecar", issuer="ca", host="DNS:localhost")
    with harness.Server(tls_cert=cert, tls_key=private, http="off", dashboard="off") as server:
        target = server.grpc.replace("127.0.0.1", "localhost")
        for trusted in ["", other_ca.read_text()]:
            driver.connect(target, ca=trusted)
            assert driver.run(op="check", call={"key": key}) == {"error": "UNAVAILABLE"}
        driver.connect(target, ca=ca.read_text())
        assert driver.run(op="check", call={"key": key})["remaining"] == 59
