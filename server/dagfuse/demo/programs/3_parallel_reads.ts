// Find the warmest of three cities
const lisbon = await mcp.demo.weather({ city: "Lisbon" });
const nairobi = await mcp.demo.weather({ city: "Nairobi" });
const oslo = await mcp.demo.weather({ city: "Oslo" });
return [lisbon, nairobi, oslo].sort((a, b) => b.celsius - a.celsius)[0];
