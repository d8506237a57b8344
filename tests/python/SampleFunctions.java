package sample;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.hadoop.hive.ql.exec.UDF;
import org.apache.hadoop.hive.ql.exec.UDFArgumentException;
import org.apache.hadoop.hive.ql.metadata.HiveException;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDF;
import org.apache.hadoop.hive.serde2.objectinspector.*;

/** What the tests need of a jar and hive-contrib lacks. */
public final class SampleFunctions {
  /** Its argument, of any type, by way of Java's own objects. */
  public static class Same extends GenericUDF {
    private ObjectInspector given;

    public ObjectInspector initialize(ObjectInspector[] arguments) {
      given = arguments[0];
      return ObjectInspectorUtils.getStandardObjectInspector(given, ObjectInspectorUtils.ObjectInspectorCopyOption.JAVA);
    }

    public Object evaluate(DeferredObject[] arguments) throws HiveException {
      return ObjectInspectorUtils.copyToStandardJavaObject(arguments[0].get(), given);
    }

    public String getDisplayString(String[] children) {
      return getStandardDisplayString("same", children);
    }
  }

  /** An array of its first argument, as long as its second says, which must be a constant. */
  public static class Copies extends GenericUDF {
    private int count;

    public ObjectInspector initialize(ObjectInspector[] arguments) throws UDFArgumentException {
      if (!(arguments[1] instanceof ConstantObjectInspector)) {
        throw new UDFArgumentException("the count must be a constant");
      }
      count = Integer.parseInt(((ConstantObjectInspector) arguments[1]).getWritableConstantValue().toString());
      return ObjectInspectorFactory.getStandardListObjectInspector(arguments[0]);
    }

    public Object evaluate(DeferredObject[] arguments) throws HiveException {
      return new ArrayList<>(Collections.nCopies(count, arguments[0].get()));
    }

    public String getDisplayString(String[] children) {
      return getStandardDisplayString("copies", children);
    }
  }

  public static class Edition extends UDF {
    public String evaluate(int row) {
      return "first edition";
    }
  }

  public static class Misbehave extends UDF {
    public String evaluate(String how) throws Exception {
      System.out.println("about to " + how);
      switch (how) {
        case "throw":
          throw new IllegalStateException("no good");
        case "hang":
          Thread.sleep(600_000);
        case "die":
          Runtime.getRuntime().halt(7);
        case "grow":
          for (List<byte[]> kept = new ArrayList<>(); ; ) {
            kept.add(new byte[50 << 20]);
          }
        default:
          return how;
      }
    }
  }
}
