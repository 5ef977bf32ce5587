from clients.tests.install import RECIPES, shell
from tests.e2e import harness


def test_the_readme_example_runs(language, projects):
    with harness.Server(harness.EXAMPLE_POLICY, http="off", dashboard="off") as server:
        output = shell(RECIPES[language].example, projects[language], PENSTOCK_GRPC=server.grpc)
    assert output == "allowed 599\nimporting\n"
