const zones = ["Europe/Lisbon", "Africa/Nairobi", "Asia/Tokyo"];
const clocks: Record<string, string> = {};
for (const timezone of zones) {
  const now = await mcp.time.get_current_time({ timezone });
  clocks[timezone] = now.datetime;
}
return clocks;
