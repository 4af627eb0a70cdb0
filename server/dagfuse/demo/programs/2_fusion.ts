// Find the average age of the active users
const users = await mcp.demo.query({ sql: "SELECT * FROM users" });
const active = users.filter((u) => u.active);
const totalAge = active.reduce((sum, u) => sum + u.age, 0);
const count = active.length;
const average = totalAge / count;
return Math.round(average);
