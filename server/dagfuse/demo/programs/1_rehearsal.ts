// Open a renewal ticket for each active user, and tell them
const users = await mcp.demo.query({ sql: "SELECT * FROM users WHERE active" });
for (const user of users) {
  const ticket = await mcp.demo.create_ticket({ queue: "renewals", title: user.name });
  await mcp.demo.send_email({ to: user.email, subject: `Ticket ${ticket.id}` });
}
return `Went through ${users.length} users`;
