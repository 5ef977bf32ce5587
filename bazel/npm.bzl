"""Files of one npm package, as a repository."""

def _npm_package_impl(ctx):
    ctx.getenv("PENSTOCK_CACHE")
    ctx.report_progress("Fetching " + ctx.attr.package)
    node = ctx.execute([Label("//bazel:env/ensure.sh"), "node"], timeout = 3600)
    if node.return_code:
        fail(node.stderr)

    # npm itself fetches it, so that the user's registry, proxy and certificates apply.
    bin = node.stdout.strip() + "/bin"
    cache = ctx.getenv("PENSTOCK_CACHE") + "/npm"
    pack = ctx.execute([bin + "/node", bin + "/npm", "pack", "--prefer-offline", "--cache", cache, ctx.attr.package])
    if pack.return_code:
        fail(pack.stderr)
    ctx.download_and_extract(
        "file://%s" % ctx.path(pack.stdout.strip()),
        integrity = ctx.attr.integrity,
        stripPrefix = "package",
    )
    ctx.file("BUILD", 'exports_files(glob(["**"]))\n')

npm_package = repository_rule(
    implementation = _npm_package_impl,
    attrs = {
        "package": attr.string(mandatory = True, doc = "NAME@VERSION."),
        "integrity": attr.string(mandatory = True, doc = "As `npm view PACKAGE dist.integrity` gives it."),
    },
)
