import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.Statement;

/** Reads every value of a query through Hive's JDBC driver. Arguments: a URL, the query and how many times. */
public class FetchTimer {
  public static void main(String[] arguments) throws Exception {
    Class.forName("org.apache.hive.jdbc.HiveDriver");
    try (Connection connection = DriverManager.getConnection(arguments[0], "hive", "")) {
      for (int round = 0; round < Integer.parseInt(arguments[2]); round++) {
        long started = System.nanoTime(), count = 0, checksum = 0;
        try (Statement statement = connection.createStatement();
            ResultSet rows = statement.executeQuery(arguments[1])) {
          int width = rows.getMetaData().getColumnCount();
          for (; rows.next(); count++) {
            for (int column = 1; column <= width; column++) {
              Object value = rows.getObject(column);
              checksum += value == null ? 0 : value.hashCode();
            }
          }
        }
        System.out.println("fetched " + count + " " + checksum + " " + (System.nanoTime() - started) / 1e9);
      }
    }
  }
}
