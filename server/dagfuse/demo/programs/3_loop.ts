// Greet every active user by email
const users = await mcp.demo.query({ sql: "SELECT * FROM users WHERE active" });
for (const user of users) {
  await mcp.demo.send_email({ to: user.email, subject: `Hello, ${user.name}` });
}
return `Greeted ${users.length} users`;
