// Who wrote the last 500 commits. The log stays in the sandbox; only the counts come back.
const log: string = await mcp.git.log({ repo_path: args.repo ?? ".", max_count: 500 });
const commits: Record<string, number> = {};
for (const [, author] of log.matchAll(/^Author: (.+)$/gm)) {
  commits[author] = (commits[author] ?? 0) + 1;
}
return Object.entries(commits).sort((a, b) => b[1] - a[1]).slice(0, 5);
