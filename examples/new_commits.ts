// Writes a note about the commits that are new since the last one. With none, it writes nothing.
const log: string = await mcp.git.log({ repo_path: args.repo, max_count: 200 });
const commits = [...log.matchAll(/^Commit: (\w+).*?^Message: (.*?)$/gms)].map(([, id, subject]) => ({ id, subject }));

const key = `new_commits ${args.repo}`;
const reported: string[] = (await mcp.state.get(key)) ?? [];
const fresh = commits.filter(({ id }) => !reported.includes(id));

if (fresh.length) {
  await mcp.files.write_file({
    path: `${args.notes}/${args.dueAt.replaceAll(":", "")}.md`,
    content: fresh.map(({ id, subject }) => `- ${id.slice(0, 7)} ${subject}\n`).join(""),
  });
  // This counts only if the run succeeds, so a note that failed is written next time.
  await mcp.state.set(key, commits.map(({ id }) => id));
}
return fresh.length;
