"""Installs a client outside the checkout, by the commands in its README."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

JAVA = "java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC --enable-native-access=ALL-UNNAMED"
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>example</groupId><artifactId>example</artifactId><version>1</version>
<dependencies>{xml}</dependencies></project>"""


@dataclass
class Recipe:
    """What a user's project has besides the README's commands. `files` may quote its blocks."""

    files: dict
    before: str
    after: str
    example: str
    drivers: dict


RECIPES = {
    "cpp": Recipe(
        files={
            "example.cc": "{cpp}",
            "CMakeLists.txt": "cmake_minimum_required(VERSION 3.22)\nproject(example CXX)\n{cmake}",
        },
        before="""export PREFIX=$PWD/prefix CMAKE_GENERATOR=Ninja CXXFLAGS=-DNDEBUG
            export CMAKE_PREFIX_PATH=$PREFIX:$PENSTOCK_BUILD_ENV
            export CXX=$PENSTOCK_BUILD_ENV/bin/x86_64-conda-linux-gnu-g++""",
        after="rm -r penstock-build; cmake -B build; cmake --build build",
        example="build/example",
        drivers={"cpp": str(Path("clients/cpp/driver").absolute())},
    ),
    "go": Recipe(
        files={"example.go": "{go}"},
        before="go mod init example",
        after='cp -r "$PENSTOCK/clients/go/driver" .; go build -o bin/ . ./driver',
        example="bin/example",
        drivers={"go": "bin/driver"},
    ),
    "java": Recipe(
        files={"Example.java": "{java}", "pom.xml": POM},
        before="",
        after="""mvn --quiet dependency:3.7.0:build-classpath -Dmdep.outputFile=classpath
            javac -J-XX:TieredStopAtLevel=1 -cp "$(<classpath)" -d . Example.java \
              "$PENSTOCK/clients/java/driver/Driver.java" """,
        example=f'{JAVA} -cp ".:$(<classpath)" Example',
        drivers={"java": 'java -cp ".:$(<classpath)" Driver'},
    ),
    "python": Recipe(
        files={"example.py": "{python}", "oldest.txt": "grpcio==1.78.1\nprotobuf==6.33.5\n"},
        before="""python -m venv venv; source venv/bin/activate
            export PIP_CONSTRAINT=oldest.txt""",
        after='pip install uvicorn==0.58.0; cp "$PENSTOCK/clients/python/driver/driver.py" .',
        example="venv/bin/python example.py",
        drivers={
            "python": "venv/bin/python driver.py",
            "python-asyncio": "venv/bin/python driver.py asyncio",
        },
    ),
    "typescript": Recipe(
        files={"example.mts": "{ts}"},
        before="npm init --yes",
        after="""npm install express@5.3.0; cp "$PENSTOCK/clients/typescript/driver/driver.mjs" .
            tools=$PENSTOCK/clients/typescript/node_modules
            "$tools/.bin/tsc" --noEmit --strict --skipLibCheck --module nodenext --target esnext \
              --typeRoots "$tools/@types" --types node example.mts""",
        example="node example.mts",
        drivers={"typescript": "node driver.mjs"},
    ),
}


def copy_clone(language, clone):
    """Copies what a user's clone has for this language."""
    shutil.copytree("proto/penstock", clone / "proto/penstock")
    shutil.copytree(f"clients/{language}", clone / "clients" / language)
    for script in ("env.sh", "generate.sh"):
        shutil.copy(f"clients/{script}", clone / "clients")


def shell(script, cwd, **env):
    """Runs a script that must succeed, and returns its output."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | env
    command = ["bash", "-euc", script]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def install(language, root):
    """Returns the directory of a project that uses the client. The clone is gone by then."""
    recipe, clone, project = RECIPES[language], root / "clone", root / "project"
    copy_clone(language, clone)
    readme = (clone / "clients" / language / "README.md").read_text()
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", readme, re.DOTALL | re.MULTILINE))
    project.mkdir()
    for name, template in recipe.files.items():
        (project / name).write_text(template.format(**blocks))
    steps = ['source "$PENSTOCK/clients/env.sh"', recipe.before, blocks["sh"], recipe.after]
    shell("\n".join(steps), project, PENSTOCK=str(clone))
    shutil.rmtree(clone)
    return project
